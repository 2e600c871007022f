// A tensor of shape [clouds, channels, points], seen as a row of channels for each point of each cloud.
#pragma once

#include <cmath>
#include <cstdlib>

#include "arguments.hpp"
#include "primitives/row_sort.hpp"

namespace sorus::points {

struct Table {
  void* data = nullptr;
  DLDataType dtype = {};
  bool is_given = false;
  uint32_t clouds = 0;
  uint32_t channels = 0;
  uint32_t points = 0;
  int64_t cloud_stride = 0;
  int64_t channel_stride = 0;
  int64_t point_stride = 0;

  Table() = default;

  explicit Table(const Tensor& tensor) {
    if (!tensor) return;
    data = tensor.data();
    dtype = tensor.dtype();
    is_given = true;
    clouds = static_cast<uint32_t>(tensor.shape()[0]);
    channels = static_cast<uint32_t>(tensor.shape()[1]);
    points = static_cast<uint32_t>(tensor.shape()[2]);
    cloud_stride = tensor.strides()[0];
    channel_stride = channels > 1 ? tensor.strides()[1] : 1;
    point_stride = points > 1 ? tensor.strides()[2] : cloud_stride;
  }

  SORUS_INLINE explicit operator bool() const { return is_given; }
  SORUS_INLINE uint32_t rows() const { return clouds * points; }
  SORUS_INLINE int64_t count() const { return int64_t{rows()} * channels; }

  SORUS_INLINE int64_t offset(uint32_t cloud, uint32_t channel, uint32_t point) const {
    return cloud * cloud_stride + channel * channel_stride + point * point_stride;
  }
  SORUS_INLINE int64_t row_offset(uint32_t row) const { return offset(row / points, 0, row % points); }

  // Whether row r is `channels` adjacent elements from r * point_stride, which 32 bits hold in bytes.
  bool is_point_major() const {
    return channel_stride == 1 && std::abs(point_stride) <= kMostChannels &&
           (clouds <= 1 || cloud_stride == points * point_stride);
  }
  bool is_compact() const {
    return (points <= 1 || point_stride == 1) && (channels <= 1 || channel_stride == points) &&
           (clouds <= 1 || cloud_stride == int64_t{channels} * points);
  }
  SORUS_INLINE bool has_closer_channels() const { return std::abs(channel_stride) < std::abs(point_stride); }

  template <class Real>
  SORUS_INLINE RealArray<Real> reals() const {
    return {data, dtype};
  }

  // A table of this shape in other memory, with rows `pitch` apart.
  Table point_major(void* memory, DLDataType type, int64_t pitch) const {
    return relaid(memory, type, points * pitch, 1, pitch);
  }

  // Likewise, in row-major order.
  Table compact(void* memory, DLDataType type) const {
    return relaid(memory, type, int64_t{channels} * points, points, 1);
  }

  // At most `most` channels from `first`.
  Table slice(uint32_t first, uint32_t most) const {
    Table part = *this;
    if (data) part.data = static_cast<char*>(data) + first * channel_stride * size_of(dtype);
    part.channels = smaller(most, channels - first);
    return part;
  }

 private:
  Table relaid(void* memory, DLDataType type, int64_t cloud, int64_t channel, int64_t point) const {
    Table table = *this;
    table.data = memory;
    table.dtype = type;
    table.cloud_stride = cloud;
    table.channel_stride = channel;
    table.point_stride = point;
    return table;
  }
};

template <class Real>
SORUS_INLINE void store_at(RealArray<Real> array, int64_t at, Real value) {
  array.with_type([&](auto* typed) { store(typed + at, value); });
}

// An output of points of a cloud, in which kNone becomes -1, or 0 if indices count from 1.
struct PointOutput {
  Table table;
  primitives::IndexOutput indices;

  explicit PointOutput(const Tensor& tensor) : table(tensor), indices(primitives::index_output(tensor)) {}

  SORUS_INLINE void store(int64_t at, uint32_t point) const {
    indices.store(at, static_cast<int32_t>(point));
  }
};

// Rows are gathered this many channels at a time, where they allow it.
inline constexpr int kQuad = 4;

// A table that is point-major: the given one if it can be, or else a copy with rows padded by zeros.
template <class Backend>
class PointMajor {
 public:
  PointMajor(const Context& context, const Table& given)
      : table_(given),
        scratch_(context, given.is_point_major() ? 0 : given.rows() * pitch() * size_of(given.dtype)) {
    if (!scratch_.data()) return;
    table_ = given.point_major(scratch_.data(), given.dtype, pitch());
    Backend::pack_rows(context, given, table_);
  }

  const Table& table() const { return table_; }

  // Whether each row can be read as aligned quads, with zeros past its last channel.
  bool has_quads() const {
    return scratch_.data() || (table_.channels % kQuad == 0 && table_.point_stride % kQuad == 0 &&
                               is_aligned(table_.data, kQuad * size_of(table_.dtype)));
  }

 private:
  int64_t pitch() const { return round_up(table_.channels, table_.channels > kQuad ? 2 * kQuad : kQuad); }

  Table table_;
  Scratch<char> scratch_;
};

}  // namespace sorus::points
