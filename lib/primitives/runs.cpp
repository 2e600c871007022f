#include "primitives/runs.hpp"

#include <numeric>

#include "sorus/vectorize.hpp"

namespace sorus::primitives {
namespace {

constexpr int64_t kTilesWorthThread = 8;

int64_t key_bytes(int64_t count, int key_bits) { return count * (key_bits > 32 ? 8 : 4); }
int64_t words_for(int64_t count) { return divide_up(count, 32); }
int64_t tiles_for(int64_t count) { return divide_up(count, Runs::kTile); }

template <class Key>
void mark_heads(const Runs& runs, int64_t tile) {
  const auto* const keys = static_cast<const Key*>(runs.keys.data);
  const int64_t end = smaller(runs.items, (tile + 1) * Runs::kTile);
  uint32_t before = 0;
  for (int64_t first = tile * Runs::kTile; first < end; first += 32) {
    uint32_t bits = first == 0 || keys[first] != keys[first - 1];
    const auto count = static_cast<uint32_t>(smaller<int64_t>(32, end - first));
    const Key* const near = keys + first;
    for (uint32_t i = 1; i < count; ++i) bits |= uint32_t{near[i] != (near - 1)[i]} << i;
    runs.heads[first / 32] = {bits, before};
    before += std::popcount(bits);
  }
  runs.tally.record(tile, before);
}

}  // namespace

Grouping::Grouping(const Context& context, int64_t count, uint64_t largest_key)
    : context_(context),
      key_bits_(static_cast<int>(std::bit_width(largest_key | 1))),
      arena_(context,
             2 * (Arena::room_for<char>(key_bytes(count, key_bits_)) + Arena::room_for<Position>(count)) +
                 Arena::room_for<Heads>(words_for(count)) + Arena::room_for<int64_t>(tiles_for(count) + 1)),
      runs_{.items = count,
            .keys = {arena_.take<char>(key_bytes(count, key_bits_)), key_bits_ > 32},
            .positions = arena_.take<Position>(count),
            .heads = arena_.take<Heads>(words_for(count)),
            .tally = {arena_.take<int64_t>(tiles_for(count) + 1), tiles_for(count)}},
      room_{arena_.take<char>(key_bytes(count, key_bits_)), arena_.take<Position>(count)} {}

const Runs& Grouping::find_runs(Cpu device) {
  if (runs_.items == 0) return runs_;
  context_.parallel_for(
      runs_.items, kTilesWorthThread * Runs::kTile, [&](int64_t begin, int64_t end, int /*worker*/) {
        std::iota(runs_.positions + begin, runs_.positions + end, static_cast<Position>(begin));
      });
  cpu::sort_keys(context_, runs_.keys.wide ? 64 : 32, {runs_.keys.data, runs_.positions}, room_, runs_.items);
  context_.parallel_for(
      runs_.tally.tiles, kTilesWorthThread, [&](int64_t begin, int64_t end, int /*worker*/) {
        vectorized([&] {
          for (int64_t tile = begin; tile < end; ++tile) {
            runs_.keys.wide ? mark_heads<uint64_t>(runs_, tile) : mark_heads<uint32_t>(runs_, tile);
          }
        });
      });
  add_up(device, context_, runs_.tally);
  return runs_;
}

}  // namespace sorus::primitives
