// Tensors for tests: on any device, in any layout, with guard bytes around and between their elements.
#pragma once

#include <sorus.h>

#include <memory>

#include "support/elements.hpp"
#include "support/settings.hpp"

namespace sorus::test {

// Flags that combine freely.
using Layout = unsigned;
inline constexpr Layout kCompact = 0;
inline constexpr Layout kTransposed = 1;    // the first axis is the fastest
inline constexpr Layout kChannelsLast = 2;  // axis 1 is the fastest
inline constexpr Layout kBackwards = 4;     // every stride is negative
inline constexpr Layout kGaps = 8;          // every other element is used
inline constexpr Layout kPadded = 16;       // each axis is cut from a longer one, so no two can be merged
inline constexpr Layout kSameRows = 32;     // stride 0 on the first axis
inline constexpr Layout kSameColumns = 64;  // stride 0 on the last axis
inline constexpr Layout kOffByOne = 128;    // aligned to its element and no more, through byte_offset

struct TensorDeleter {
  void operator()(SorusTensor* tensor) const { tensor->deleter(tensor); }
};
using OwnedTensor = std::unique_ptr<SorusTensor, TensorDeleter>;

OwnedTensor create_tensor(DLDataType type, Shape shape, DLDevice where = device(), void* stream = nullptr);

// The elements of any tensor in row-major order, once the work on `stream` is done.
Values values_of(const SorusTensor* tensor, void* stream = nullptr);
Shape shape_of(const SorusTensor* tensor);

// Describes memory that it does not own. Tests may alter any field through `->`.
class View {
 public:
  View(void* data, DLDataType type, Shape shape, Shape strides = {}, DLDevice where = device());

  operator SorusTensor*() const { return &parts_->tensor; }  // NOLINT(google-explicit-constructor)
  DLTensor* operator->() const { return &parts_->tensor.dl_tensor; }
  [[nodiscard]] SorusTensor& tensor() const { return parts_->tensor; }

 private:
  struct Parts {
    Shape shape;
    Shape strides;
    SorusTensor tensor;
  };
  std::unique_ptr<Parts> parts_;
};

class Array : public View {
 public:
  // An input. Its guard bytes read as NaN or -1, so a stray read spoils the result.
  static Array of(DLDataType type, const Shape& shape, const Values& values, Layout layout = kCompact,
                  DLDevice where = device());
  // An output, full of huge finite numbers, so a missing write passes for neither NaN nor zero.
  static Array poisoned(DLDataType type, const Shape& shape, Layout layout = kCompact,
                        DLDevice where = device());

  // Elements go in and out in row-major order.
  void assign(const Values& values);
  void assign_bytes(const Bytes& elements);
  // These throw if a guard byte has changed.
  [[nodiscard]] Values values() const;
  [[nodiscard]] Bytes bytes() const;

  // Whether every byte is as it was last assigned.
  [[nodiscard]] bool untouched() const { return download() == image_; }

 private:
  Array(DLDataType type, const Shape& shape, Layout layout, DLDevice where, unsigned char filler);

  template <class Visitor>
  void for_each_run(Visitor visit) const;
  void upload();
  [[nodiscard]] Bytes download() const;

  Layout layout_;
  int64_t origin_ = 0;  // the byte at which the first element lies
  Bytes image_;
  OwnedTensor storage_;
};

}  // namespace sorus::test
