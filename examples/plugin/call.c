/* Calls bag.sum. SORUS_PLUGIN_PATH must name the plugin's folder, unless it is installed. */
#include <sorus.h>
#include <stdio.h>

static SorusTensor matrix(void* data, uint8_t type_code, int64_t* shape) {
  const DLTensor described = {
      .data = data, .device = {kDLCPU, 0}, .ndim = 2, .dtype = {type_code, 32, 1}, .shape = shape};
  return (SorusTensor){.version = {DLPACK_MAJOR_VERSION, 0}, .dl_tensor = described};
}

int main(void) {
  float rows[] = {1, 2, 10, 20, 100, 200}, sums[4];
  int32_t members[] = {0, 2, 1, 1};
  int64_t table_shape[] = {3, 2}, square[] = {2, 2};
  SorusTensor table = matrix(rows, kDLFloat, table_shape), bags = matrix(members, kDLInt, square);
  SorusTensor result = matrix(sums, kDLFloat, square);

  const SorusTensor* inputs[] = {&table, &bags};
  SorusTensor* outputs[] = {&result};
  const SorusCall call = {
      .size = sizeof call, .inputs = inputs, .input_count = 2, .outputs = outputs, .output_count = 1};
  const SorusOperation* sum;
  SorusError error;
  if (sorus_find("bag.sum", &sum, &error) != SORUS_OK || sorus_call(sum, &call, &error) != SORUS_OK) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  printf("%g %g %g %g\n", sums[0], sums[1], sums[2], sums[3]);
  return 0;
}
