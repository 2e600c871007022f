/* Opens libsorus.so at run time, lists its operations, and trains a hinge forest to tell three spirals apart.
 *
 *   cc -std=c99 -O2 -Icapi examples/c/forest.c -ldl -lm -o forest
 *   ./forest path/to/libsorus.so [cpu|cuda]
 *
 * The forest runs on the chosen device. The loss and the update run on the host, to keep this plain C.
 */
#include <dlfcn.h>
#include <math.h>
#include <sorus.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BATCH = 256, CHANNELS = 4, CLASSES = 3, TREES = 32, DEPTH = 6, STEPS = 300 };
enum { LEAVES = 1 << DEPTH, NODES = LEAVES - 1 };
enum { EXIT_NO_DEVICE = 77 };

/* ---- The library ---- */

static struct {
  int (*check_abi)(int32_t, int32_t, SorusError*);
  const SorusOperation* (*operation_at)(int32_t);
  int (*find)(const char*, const SorusOperation**, SorusError*);
  int (*call)(const SorusOperation*, const SorusCall*, SorusError*);
  int (*device_count)(int32_t, int32_t*, SorusError*);
  int (*device_info)(DLDevice, const SorusDeviceInfo**, SorusError*);
  int (*tensor_create)(const DLTensor*, void*, SorusTensor**, SorusError*);
  int (*copy)(SorusTensor*, const SorusTensor*, void*, SorusError*);
} sorus;

static SorusError error;

static void fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  exit(EXIT_FAILURE);
}

static void check(int code) {
  if (code != SORUS_OK) fail(error.message);
}

/* ISO C has no cast from dlsym's result to a function pointer, so this copies it. */
static void bind_function(void* library, const char* name, void* function) {
  void* symbol = dlsym(library, name);
  if (symbol == NULL) fail(dlerror());
  memcpy(function, (const void*)&symbol, sizeof symbol);
}

static void open_sorus(const char* path) {
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == NULL) fail(dlerror());
#define BIND(name) bind_function(library, "sorus_" #name, (void*)&sorus.name)
  BIND(check_abi);
  check(sorus.check_abi(SORUS_ABI_MAJOR, SORUS_ABI_MINOR, &error));
  BIND(operation_at);
  BIND(find);
  BIND(call);
  BIND(device_count);
  BIND(device_info);
  BIND(tensor_create);
  BIND(copy);
#undef BIND
}

static void print_names(const SorusArgument* arguments, int count) {
  for (int i = 0; i < count; ++i) printf("%s%s", i == 0 ? "" : ", ", arguments[i].name);
}

static void list_operations(void) {
  for (int i = 0; sorus.operation_at(i) != NULL; ++i) {
    const SorusOperation* operation = sorus.operation_at(i);
    printf("%s(", operation->name);
    print_names(operation->inputs, operation->input_count);
    printf(") -> ");
    print_names(operation->outputs, operation->output_count);
    printf("\n");
  }
}

/* ---- Arrays of ours, each with a twin on the device ---- */

typedef struct Array {
  int64_t shape[3];
  SorusTensor host;
  SorusTensor* tensor; /* what calls use: on the CPU, `host` itself */
} Array;

static DLDevice device = {kDLCPU, 0};

/* `array` has its shape already. Both types here have 32 bits. */
static void wrap(Array* array, void* data, DLDataTypeCode type) {
  array->host.version = (DLPackVersion){DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  array->host.dl_tensor = (DLTensor){.data = data,
                                     .device = {kDLCPU, 0},
                                     .ndim = array->shape[2] == 0 ? 2 : 3,
                                     .dtype = {(uint8_t)type, 32, 1},
                                     .shape = array->shape};
  array->tensor = &array->host;
  if (device.device_type == kDLCPU) return;
  DLTensor prototype = array->host.dl_tensor;
  prototype.device = device;
  check(sorus.tensor_create(&prototype, NULL, &array->tensor, &error));
}

static void upload(Array* array) {
  if (array->tensor != &array->host) check(sorus.copy(array->tensor, &array->host, NULL, &error));
}

static void download(Array* array) {
  if (array->tensor != &array->host) check(sorus.copy(&array->host, array->tensor, NULL, &error));
}

static void release(Array* array) {
  if (array->tensor->deleter != NULL) array->tensor->deleter(array->tensor);
}

/* ---- The model and its data ---- */

static float points[BATCH][CHANNELS];
static int labels[BATCH];
static float votes[BATCH][TREES][CLASSES];
static float vote_gradients[BATCH][TREES][CLASSES];
static int32_t channels[TREES * NODES];

/* Each with its gradient and AdaGrad's sum of squares. */
enum { VALUE, GRADIENT, SQUARES };
static float splits[3][TREES * NODES];
static float leaves[3][TREES * LEAVES * CLASSES];

static Array x = {.shape = {BATCH, CHANNELS}};
static Array ordinals = {.shape = {TREES, NODES}};
static Array thresholds = {.shape = {TREES, NODES}};
static Array dthresholds = {.shape = {TREES, NODES}};
static Array weights = {.shape = {TREES, LEAVES, CLASSES}};
static Array dweights = {.shape = {TREES, LEAVES, CLASSES}};
static Array y = {.shape = {BATCH, TREES, CLASSES}};
static Array grad = {.shape = {BATCH, TREES, CLASSES}};

static float uniform(float low, float high) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return low + (high - low) * (float)(state >> 40) * 0x1p-24F;
}

static void create_model(void) {
  for (int i = 0; i < TREES * NODES; ++i) {
    channels[i] = (int32_t)uniform(0, CHANNELS);
    splits[VALUE][i] = uniform(-3, 3);
  }
  for (int i = 0; i < TREES * LEAVES * CLASSES; ++i) leaves[VALUE][i] = uniform(-0.01F, 0.01F);
  wrap(&x, points, kDLFloat);
  wrap(&ordinals, channels, kDLInt);
  wrap(&thresholds, splits[VALUE], kDLFloat);
  wrap(&dthresholds, splits[GRADIENT], kDLFloat);
  wrap(&weights, leaves[VALUE], kDLFloat);
  wrap(&dweights, leaves[GRADIENT], kDLFloat);
  wrap(&y, votes, kDLFloat);
  wrap(&grad, vote_gradients, kDLFloat);
  upload(&ordinals);
}

/* A point's channels are its coordinates along four directions. */
static void draw_batch(void) {
  const float pi = acosf(-1);
  for (int b = 0; b < BATCH; ++b) {
    labels[b] = b % CLASSES;
    const float radius = uniform(0.5F, 4);
    const float angle = 1.5F * radius + 2 * pi * (float)labels[b] / CLASSES + uniform(-0.5F, 0.5F);
    for (int c = 0; c < CHANNELS; ++c) points[b][c] = radius * cosf(angle - pi * (float)c / CHANNELS);
  }
}

/* Sums the trees' votes and sets the gradient of their cross entropy. Returns whether the label won. */
static int score_sample(int b) {
  float scores[CLASSES] = {0};
  int best = 0;
  for (int k = 0; k < CLASSES; ++k) {
    for (int t = 0; t < TREES; ++t) scores[k] += votes[b][t][k];
    if (scores[k] > scores[best]) best = k;
  }
  float total = 0;
  for (int k = 0; k < CLASSES; ++k) total += expf(scores[k] - scores[best]);
  for (int k = 0; k < CLASSES; ++k) {
    const float slope = expf(scores[k] - scores[best]) / total - (float)(k == labels[b]);
    for (int t = 0; t < TREES; ++t) vote_gradients[b][t][k] = slope / BATCH;
  }
  return best == labels[b];
}

static void adagrad(float* values, const float* gradients, float* squares, int count) {
  for (int i = 0; i < count; ++i) {
    squares[i] += gradients[i] * gradients[i];
    values[i] -= 0.1F * gradients[i] / (sqrtf(squares[i]) + 1e-10F);
  }
}

/* Returns the accuracy on a batch that the forest has not seen before. */
static double train_step(const SorusOperation* forward, const SorusOperation* backward) {
  const SorusTensor* inputs[] = {x.tensor, thresholds.tensor, ordinals.tensor, weights.tensor, grad.tensor};
  draw_batch();
  upload(&x);
  upload(&thresholds);
  upload(&weights);
  SorusCall call = {
      .size = sizeof call, .inputs = inputs, .input_count = 4, .outputs = &y.tensor, .output_count = 1};
  check(sorus.call(forward, &call, &error));
  download(&y);

  int correct = 0;
  for (int b = 0; b < BATCH; ++b) correct += score_sample(b);

  upload(&grad);
  SorusTensor* gradients[] = {NULL, dthresholds.tensor, dweights.tensor};
  call.input_count = 5;
  call.outputs = gradients;
  call.output_count = 3;
  call.needs = 1U << 1 | 1U << 2; /* nothing lies upstream of x, so its gradient is not needed */
  check(sorus.call(backward, &call, &error));
  download(&dthresholds);
  download(&dweights);
  adagrad(splits[VALUE], splits[GRADIENT], splits[SQUARES], TREES * NODES);
  adagrad(leaves[VALUE], leaves[GRADIENT], leaves[SQUARES], TREES * LEAVES * CLASSES);
  return (double)correct / BATCH;
}

int main(int argc, char** argv) {
  const int wants_cuda = argc == 3 && strcmp(argv[2], "cuda") == 0;
  const int wants_cpu = argc == 3 && strcmp(argv[2], "cpu") == 0;
  if (argc != 2 && !wants_cuda && !wants_cpu) fail("usage: forest path/to/libsorus.so [cpu|cuda]");
  open_sorus(argv[1]);
  list_operations();

  int32_t gpus = 0;
  if (!wants_cpu && sorus.device_count(kDLCUDA, &gpus, &error) != SORUS_OK) printf("%s\n", error.message);
  if (wants_cuda && gpus == 0) return EXIT_NO_DEVICE;
  if (gpus > 0) device.device_type = kDLCUDA;
  const SorusDeviceInfo* info = NULL;
  check(sorus.device_info(device, &info, &error));
  printf("\nTraining %d trees of depth %d on %s\n", TREES, DEPTH, info->name);

  const SorusOperation* forward = NULL;
  const SorusOperation* backward = NULL;
  check(sorus.find("tree.forward", &forward, &error));
  check(sorus.find("tree.backward", &backward, &error));
  create_model();
  double accuracy = 0;
  for (int step = 0; step <= STEPS; ++step) {
    accuracy = train_step(forward, backward);
    if (step % 50 == 0) printf("step %3d: %5.1f%% of new points are right\n", step, 100 * accuracy);
  }

  Array* const arrays[] = {&x, &ordinals, &thresholds, &dthresholds, &weights, &dweights, &y, &grad, NULL};
  for (int i = 0; arrays[i] != NULL; ++i) release(arrays[i]);
  return accuracy > 0.95 ? EXIT_SUCCESS : EXIT_FAILURE;
}
