// Whether a tensor is safe to write. The tests are cheap and err on the side of refusing.
#pragma once

#include "core/tensor.hpp"

namespace sorus::core {

// Refuses one that is read-only, or in which two elements may share memory.
void require_writable(const SorusTensor& tensor, const Operand& output);

bool is_identical(const Operand& a, const Operand& b);

// For two tensors whose byte ranges meet.
void require_interleaved(const Operand& output, const Operand& other);

inline bool ranges_meet(const Geometry& a, const Geometry& b) { return a.begin < b.end && b.begin < a.end; }

}  // namespace sorus::core
