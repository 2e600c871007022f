// The case table. Kernels are chosen by the number of walks (batch x positions x trees), samples
// (batch x positions), channels, positions, leaf width and depth, so the rows straddle each of those.
#include "hinge/trial.hpp"
#include "support/test.hpp"

// A name; {batch, channels, spatial axes, trees, depth, leaf axes}; and any Twists.
#define HINGE_CASE(name, ...)                \
  TEST_CASE(name) { run_case(__VA_ARGS__); } \
  static_assert(true)

namespace sorus::test::hinge {

TEST_SUITE_BEGIN("few walks");
HINGE_CASE("one stump", {1, 1, {}, 1, 1, {}});
HINGE_CASE("one sample", {1, 9, {}, 70, 7, {3}});
HINGE_CASE("few: scalar leaves", {23, 17, {}, 37, 3, {}});
HINGE_CASE("few: leaf axes of length 1", {9, 5, {1, 1}, 3, 3, {1, 1}});
HINGE_CASE("few: width 2", {31, 5, {}, 33, 3, {2}});
HINGE_CASE("few: width 10", {32, 64, {}, 100, 5, {10}});
HINGE_CASE("few: width 26 at depth 10", {53, 100, {}, 11, 10, {26}});
HINGE_CASE("few: width 27", {33, 12, {}, 13, 3, {3, 9}});
HINGE_CASE("few: width 64", {50, 12, {}, 9, 3, {8, 8}});
HINGE_CASE("few: width 70", {19, 12, {}, 9, 3, {70}});
HINGE_CASE("few: width 300", {19, 12, {}, 7, 3, {300}});
HINGE_CASE("few: width 1100", {7, 12, {}, 5, 3, {1100}});
HINGE_CASE("few: width 1101", {7, 12, {2}, 3, 1, {1101}});
HINGE_CASE("few: width 2051", {5, 12, {}, 3, 1, {2051}});
HINGE_CASE("few: width 8204", {3, 12, {}, 3, 1, {8204}});
HINGE_CASE("few: 7 positions", {5, 6, {7}, 11, 3, {2}});
HINGE_CASE("few: three spatial axes", {2, 3, {4, 5, 6}, 5, 3, {2, 2}});
HINGE_CASE("few: 5120 channels", {50, 5120, {}, 100, 7, {}});
HINGE_CASE("few: 20000 channels", {7, 20000, {}, 45, 7, {10}});
HINGE_CASE("few: one tree and many samples", {20001, 4, {}, 1, 3, {}});
HINGE_CASE("few: depth 13", {37, 30, {}, 5, 13, {3}});
HINGE_CASE("few: depth 16", {37, 30, {}, 3, 16, {}});
HINGE_CASE("few: depth 20", {5, 30, {}, 1, 20, {}});
TEST_SUITE_END();

TEST_SUITE_BEGIN("tables");
HINGE_CASE("table: stumps", {17001, 3, {}, 3, 1, {}});
HINGE_CASE("table: scalar leaves", {1031, 100, {}, 45, 7, {}});
HINGE_CASE("table: whole tiles", {1024, 64, {}, 64, 6, {}});
HINGE_CASE("table: many samples", {17003, 20, {}, 35, 7, {}});
HINGE_CASE("table: many samples and 128 channels", {16500, 128, {}, 5, 8, {}});
HINGE_CASE("table: more than 65535 samples", {70001, 3, {}, 2, 3, {}});
HINGE_CASE("table: 300 trees", {700, 33, {}, 300, 7, {}});
HINGE_CASE("table: more than 65535 trees", {2, 5, {}, 66001, 1, {}});
HINGE_CASE("table: 23 samples", {23, 40, {}, 1501, 3, {}});
HINGE_CASE("table: 23 samples and width 10", {23, 40, {}, 1501, 3, {10}});
HINGE_CASE("table: depth 8", {2050, 50, {}, 19, 8, {}});
HINGE_CASE("table: depth 10", {4100, 20, {}, 11, 10, {}});
HINGE_CASE("table: depth 13 with more walks than nodes", {17001, 9, {}, 3, 13, {}});
HINGE_CASE("table: depth 13 with fewer walks than nodes", {1500, 30, {}, 23, 13, {2}});
HINGE_CASE("table: depth 16", {4200, 30, {}, 9, 16, {}});
HINGE_CASE("table: depth 14 with 1024 channels and width 4", {1024, 1024, {}, 33, 14, {4}});
HINGE_CASE("table: width 2", {1031, 20, {}, 35, 7, {2}});
HINGE_CASE("table: width 3", {17001, 6, {}, 3, 3, {3}});
HINGE_CASE("table: width 10", {1031, 64, {}, 33, 5, {10}});
HINGE_CASE("table: width 16 and many samples", {16400, 10, {}, 3, 7, {16}});
HINGE_CASE("table: width 26", {2200, 100, {}, 15, 10, {26}});
HINGE_CASE("table: width 27", {1001, 20, {}, 34, 3, {27}});
HINGE_CASE("table: width 64", {1001, 20, {}, 34, 7, {8, 8}});
HINGE_CASE("table: width 70", {4801, 8, {}, 7, 3, {70}});
HINGE_CASE("table: width 300", {1001, 8, {}, 33, 3, {300}});
HINGE_CASE("table: width 1100", {301, 8, {}, 5, 3, {1100}});
HINGE_CASE("table: 300 channels", {1031, 300, {}, 35, 7, {}});
HINGE_CASE("table: 700 channels and width 10", {521, 700, {}, 67, 7, {10}});
HINGE_CASE("table: 1400 channels", {333, 1400, {}, 101, 7, {}});
HINGE_CASE("table: 200 channels and many samples", {16401, 200, {}, 3, 3, {}});
HINGE_CASE("table: 5120 channels", {257, 5120, {}, 131, 7, {}});
HINGE_CASE("table: 5120 channels and width 10", {50, 5120, {}, 701, 3, {10}});
HINGE_CASE("table: 2001 channels and width 3", {1100, 2001, {}, 31, 8, {3}});
TEST_SUITE_END();

TEST_SUITE_BEGIN("images");
HINGE_CASE("image: 7 positions", {211, 10, {7}, 27, 3, {}});
HINGE_CASE("image: 7 positions and width 10", {211, 10, {7}, 23, 3, {10}});
HINGE_CASE("image: 49 positions", {21, 100, {7, 7}, 37, 7, {}});
HINGE_CASE("image: 49 positions and width 3", {21, 30, {7, 7}, 37, 7, {3}});
HINGE_CASE("image: 49 positions and 2048 channels", {5, 2048, {7, 7}, 141, 5, {}});
HINGE_CASE("image: scalar leaves", {2, 16, {96, 96}, 9, 6, {}});
HINGE_CASE("image: odd sizes", {3, 11, {75, 77}, 5, 7, {}});
HINGE_CASE("image: more than 65535 positions", {1, 2, {70001}, 2, 3, {}});
HINGE_CASE("image: depth 10", {2, 20, {41, 43}, 11, 10, {}});
HINGE_CASE("image: depth 13", {2, 20, {41, 43}, 11, 13, {}});
HINGE_CASE("image: width 2", {2, 7, {91, 93}, 3, 3, {2}});
HINGE_CASE("image: width 27", {3, 9, {19, 21}, 29, 3, {27}});
HINGE_CASE("image: width 64", {2, 100, {32, 32}, 17, 7, {8, 8}});
HINGE_CASE("image: 300 channels", {2, 300, {23, 25}, 35, 7, {}});
HINGE_CASE("image: 1200 channels and width 4", {1, 1200, {20, 20}, 85, 3, {4}});
TEST_SUITE_END();

// Each twist meets few walks, a table and an image, with scalar and with vector leaves.
const Sizes kFew{13, 9, {3, 5}, 7, 3, {2, 3}};
const Sizes kTable{1031, 21, {}, 35, 5, {}};
const Sizes kVectors{1001, 12, {}, 33, 3, {4}};
const Sizes kImage{3, 10, {75, 76}, 3, 5, {}};
const Sizes kPatches{25, 12, {6, 8}, 29, 3, {4}};
const Sizes kWide{67, 2000, {}, 501, 3, {}};

TEST_SUITE_BEGIN("layouts");
HINGE_CASE("transposed x: few", kFew, {.x = kTransposed});
HINGE_CASE("transposed x: table", kTable, {.x = kTransposed});
HINGE_CASE("transposed x: image", kImage, {.x = kTransposed});
HINGE_CASE("transposed x: wide", kWide, {.x = kTransposed});
HINGE_CASE("channels last: few", kFew, {.x = kChannelsLast, .outputs = kChannelsLast});
HINGE_CASE("channels last: image", kImage, {.x = kChannelsLast});
HINGE_CASE("channels last: patches", kPatches, {.x = kChannelsLast, .outputs = kChannelsLast});
HINGE_CASE("negative strides: few", kFew, {.x = kBackwards});
HINGE_CASE("negative strides: table", kTable, {.x = kBackwards});
HINGE_CASE("negative strides: image", kImage, {.x = kBackwards | kPadded});
HINGE_CASE("negative strides: wide", kWide, {.x = kBackwards});
HINGE_CASE("zero strides: few", kFew, {.x = kSameColumns, .parameters = kSameRows, .grad = kSameRows});
HINGE_CASE("zero strides: one row", kTable, {.x = kSameRows});
HINGE_CASE("zero strides: one channel", kVectors, {.x = kSameColumns});
HINGE_CASE("zero strides: image", kImage, {.x = kSameRows, .grad = kSameColumns});
HINGE_CASE("gaps: few", kFew, {.x = kGaps});
HINGE_CASE("gaps: vectors", kVectors, {.x = kGaps});
HINGE_CASE("gaps: image", kImage, {.x = kGaps});
HINGE_CASE("padded axes: few", kFew, {.x = kPadded});
HINGE_CASE("padded axes: table", kTable, {.x = kPadded});
HINGE_CASE("padded axes: patches", kPatches, {.x = kPadded});
HINGE_CASE("padded axes: six of them", {3, 4, {2, 3, 2, 3, 2, 3}, 53, 3, {}}, {.x = kPadded});
HINGE_CASE("strided parameters: few", kFew, {.parameters = kTransposed, .grad = kBackwards});
HINGE_CASE("strided parameters: vectors", kVectors, {.parameters = kBackwards | kGaps, .grad = kTransposed});
HINGE_CASE("strided outputs: few", kFew, {.outputs = kBackwards | kPadded});
HINGE_CASE("strided outputs: table", kTable, {.outputs = kTransposed});
HINGE_CASE("strided outputs: image", kImage, {.outputs = kGaps});

constexpr Twists kUnaligned{.x = kOffByOne, .parameters = kOffByOne, .grad = kOffByOne, .outputs = kOffByOne};
HINGE_CASE("unaligned: few", {16, 8, {}, 8, 3, {8}}, kUnaligned);
HINGE_CASE("unaligned: table", {1024, 32, {}, 40, 5, {}}, kUnaligned);
HINGE_CASE("unaligned: vectors", kVectors, kUnaligned);
HINGE_CASE("unaligned: image", kImage, kUnaligned);
HINGE_CASE("unaligned: wide", kWide, kUnaligned);
HINGE_CASE("unaligned weights alone", kPatches, {.parameters = kOffByOne});
HINGE_CASE("unaligned grad alone", kPatches, {.grad = kOffByOne});
HINGE_CASE("unaligned outputs alone", kPatches, {.outputs = kOffByOne});
TEST_SUITE_END();

TEST_SUITE_BEGIN("data");
HINGE_CASE("ties: few", kFew, {.data = Data::kTies});
HINGE_CASE("ties: table", kTable, {.data = Data::kTies});
HINGE_CASE("ties: patches", kPatches, {.data = Data::kTies});
HINGE_CASE("ties: wide", kWide, {.data = Data::kTies});
HINGE_CASE("not finite: few", kFew, {.data = Data::kNonFinite});
HINGE_CASE("not finite: table", kTable, {.data = Data::kNonFinite});
HINGE_CASE("not finite: vectors", kVectors, {.data = Data::kNonFinite});
HINGE_CASE("not finite: image", kImage, {.data = Data::kNonFinite});
HINGE_CASE("not finite: wide", kWide, {.data = Data::kNonFinite});
HINGE_CASE("not finite: depth 13", {4200, 9, {}, 9, 13, {}}, {.data = Data::kNonFinite});
HINGE_CASE("spread: few", kFew, {.data = Data::kSpread});
HINGE_CASE("spread: table", kTable, {.data = Data::kSpread});
HINGE_CASE("spread: vectors", kVectors, {.data = Data::kSpread});
HINGE_CASE("one leaf: few", kFew, {.data = Data::kOneLeaf});
HINGE_CASE("one leaf: table", {17001, 5, {}, 7, 7, {}}, {.data = Data::kOneLeaf});
HINGE_CASE("one leaf: vectors", kVectors, {.data = Data::kOneLeaf});
HINGE_CASE("one leaf: image", kImage, {.data = Data::kOneLeaf});
HINGE_CASE("one channel for all trees", {150, 1, {}, 301, 3, {}});
TEST_SUITE_END();

// With enough walks to fill a GPU, some 200,000 to 300,000, scalar leaves go by tiles and patches are full.
const Sizes kFullTable{8501, 10, {}, 33, 5, {}};
const Sizes kFullImage{3, 6, {55, 57}, 30, 5, {}};

TEST_SUITE_BEGIN("full GPU");
HINGE_CASE("half full: image", {3, 6, {41, 43}, 29, 5, {}});
HINGE_CASE("half full: width 2", {4301, 10, {}, 33, 5, {2}});
HINGE_CASE("half full: image and width 3", {3, 6, {41, 43}, 29, 3, {3}});
HINGE_CASE("full: image", kFullImage);
HINGE_CASE("full: image with one group of trees", {2, 5, {131, 133}, 9, 6, {}});
HINGE_CASE("full: 49 positions", {41, 20, {7, 7}, 141, 5, {}});
HINGE_CASE("full: width 2", {8501, 10, {}, 33, 5, {2}});
HINGE_CASE("full: image and width 2", {3, 6, {55, 57}, 30, 3, {2}});
HINGE_CASE("full: depth 10", {8501, 10, {}, 33, 10, {}});
HINGE_CASE("full: 150 channels", {1001, 150, {}, 281, 5, {}});
HINGE_CASE("full: 350 channels", {701, 350, {}, 401, 5, {}});
HINGE_CASE("full: 700 channels", {301, 700, {}, 701, 5, {}});
HINGE_CASE("full: 1500 channels", {301, 1500, {}, 701, 3, {}});
HINGE_CASE("full: transposed x", kFullTable, {.x = kTransposed | kBackwards});
HINGE_CASE("full: channels last", kFullImage, {.x = kChannelsLast | kPadded});
HINGE_CASE("full: unaligned", kFullTable, kUnaligned);
HINGE_CASE("full: ties", kFullTable, {.data = Data::kTies});
HINGE_CASE("full: not finite", kFullImage, {.data = Data::kNonFinite});
HINGE_CASE("full: one leaf", kFullTable, {.data = Data::kOneLeaf});
HINGE_CASE("full: 5301 channels", {301, 5301, {}, 1001, 7, {}});
HINGE_CASE("full: 5301 channels and 35 trees", {1101, 5301, {}, 35, 7, {2}});
HINGE_CASE("full: 1001 channels and width 3", {1601, 1001, {}, 21, 7, {3}});
HINGE_CASE("full: copies of stumps with many channels", {1601, 1030, {}, 21, 1, {2}});
HINGE_CASE("full: copies of the parameters", {50001, 4, {}, 7, 4, {}});
HINGE_CASE("full: packed nodes and width 2", {8501, 10, {}, 95, 10, {2}});
HINGE_CASE("sorted: width 4", {3, 6, {55, 57}, 30, 8, {4}});
HINGE_CASE("sorted: width 5 and 49 positions", {41, 40, {7, 7}, 35, 5, {5}});
HINGE_CASE("sorted: width 35", {2, 30, {33, 35}, 29, 4, {5, 7}});
HINGE_CASE("sorted: copies of the parameters", {2, 3, {131, 133}, 3, 3, {6}});
HINGE_CASE("sorted: one leaf", {3, 6, {41, 43}, 15, 3, {8}}, {.data = Data::kOneLeaf});
HINGE_CASE("sorted: not finite", {3, 6, {41, 43}, 15, 3, {7}}, {.data = Data::kNonFinite});
HINGE_CASE("sorted: table", {6001, 8, {}, 11, 2, {130}});
TEST_SUITE_END();

// Every case above also runs with a small linear layer. These have its outputs as their last size.
TEST_SUITE_BEGIN("linear");
HINGE_CASE("linear: a step of training", {53, 100, {}, 100, 10, {26}, 1});
HINGE_CASE("linear: 10 outputs in tiles", {2101, 20, {}, 100, 5, {}, 10});
HINGE_CASE("linear: 37 outputs in tiles of an image", {3, 6, {55, 57}, 22, 3, {}, 37});
HINGE_CASE("linear: 700 outputs", {37, 6, {}, 41, 3, {}, 700});
HINGE_CASE("linear: 45 outputs and width 12", {70, 6, {3}, 101, 3, {12}, 45});
HINGE_CASE("linear: 4 outputs and sorted patches", {2, 30, {32, 32}, 33, 5, {4, 4}, 4});
HINGE_CASE("linear: 5 outputs and width 70", {301, 9, {}, 33, 4, {70}, 5});
HINGE_CASE("linear: groups of trees", {600, 900, {}, 700, 2, {2}, 2});
HINGE_CASE("linear: one sample and wide leaves", {1, 5, {}, 67, 2, {4100}, 3});
TEST_SUITE_END();

TEST_SUITE_BEGIN("empty");
HINGE_CASE("no linear outputs", {4, 5, {}, 3, 3, {2}, 0});
HINGE_CASE("no samples", {0, 5, {}, 3, 3, {2}});
HINGE_CASE("no samples and strided outputs", {0, 5, {4}, 3, 3, {2}}, {.outputs = kGaps});
HINGE_CASE("no samples and no channels", {0, 0, {}, 3, 3, {}});
HINGE_CASE("no positions", {4, 5, {3, 0}, 3, 3, {}});
HINGE_CASE("no trees", {4, 5, {2}, 0, 3, {2}});
HINGE_CASE("no leaf outputs", {4, 5, {}, 3, 3, {0}});
TEST_SUITE_END();

}  // namespace sorus::test::hinge
