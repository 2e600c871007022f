// The operations of a hinge plugin.
#pragma once

#include "hinge/checks.hpp"
#include "hinge/cpu/backward.hpp"
#include "hinge/cpu/forward.hpp"
#include "hinge/cpu/linear_forward.hpp"
#include "hinge/cuda/kernels.hpp"
#include "hinge/inspect/operations.hpp"
#include "hinge/setup/operations.hpp"

namespace sorus::hinge {

template <class Kind>
Operation forward_operation() {
  return {.name = join(Kind::kName, ".forward"),
          .summary = join("The weights of the leaf that each sample reaches in each ", Kind::kName,
                          ", times the least margin on its way."),
          .inputs = {{"x", SORUS_STRIDED}, {"thresholds"}, {"ordinals"}, {"weights"}},
          .outputs = {{"y"}},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_forward<Kind>,
          .cpu = cpu::forward<Kind>,
          .cuda = SORUS_IF_CUDA(gpu::forward<Kind>)};
}

template <class Kind>
Operation linear_forward_operation() {
  Operation operation = forward_operation<Kind>();
  operation.name = join(Kind::kName, ".linear_forward");
  operation.summary =
      join(Kind::kName, ".forward, and then a linear layer that mixes the ", Kind::kName, "s.");
  operation.inputs.insert(operation.inputs.end(), {{"linear"}, {"bias", SORUS_OPTIONAL}});
  operation.infer = infer_linear_forward<Kind>;
  operation.cpu = cpu::linear_forward<Kind>;
  operation.cuda = SORUS_IF_CUDA(gpu::linear_forward<Kind>);
  return operation;
}

template <class Kind>
Operation backward_operation() {
  return {.name = join(Kind::kName, ".backward"),
          .summary = join("The gradients of ", Kind::kName, ".forward's inputs, given that of its output."),
          .inputs = {{"x", SORUS_STRIDED}, {"thresholds"}, {"ordinals"}, {"weights"}, {"grad"}},
          .outputs = {{"x"}, {"thresholds"}, {"weights"}},
          .options = {bool_option("deterministic", false)},
          .flags = SORUS_CHECKS_INDICES,
          .infer = infer_backward<Kind>,
          .cpu = cpu::backward<Kind>,
          .cuda = SORUS_IF_CUDA(gpu::backward<Kind>)};
}

template <class Kind>
Operation linear_backward_operation() {
  Operation operation = backward_operation<Kind>();
  operation.name = join(Kind::kName, ".linear_backward");
  operation.summary =
      join("The gradients of ", Kind::kName, ".linear_forward's inputs, given that of its output.");
  operation.inputs.push_back({"linear"});
  operation.outputs.insert(operation.outputs.end(), {{"linear"}, {"bias"}});
  return operation;
}

template <class Kind>
Operation sparse_backward_operation() {
  Operation operation = linear_backward_operation<Kind>();
  operation.name = join(Kind::kName, ".sparse_backward");
  operation.summary = "Either backward pass, with coalesced COO gradients of the cells that walks touched.";
  operation.inputs.back().flags = SORUS_OPTIONAL;
  operation.outputs.insert(
      operation.outputs.end(),
      {{"x_indices"}, {"thresholds_indices"}, {"weights_indices"}, {"counts", SORUS_OPTIONAL}});
  for (const char* name : {"dense_x", "dense_thresholds", "dense_weights"})
    operation.options.push_back(bool_option(name, false));
  operation.infer = infer_sparse_backward<Kind>;
  return operation;
}

}  // namespace sorus::hinge

#define SORUS_HINGE_PLUGIN(Kind)                                                                         \
  SORUS_PLUGIN(Kind::kName, sorus::hinge::forward_operation<Kind>(),                                     \
               sorus::hinge::backward_operation<Kind>(), sorus::hinge::linear_forward_operation<Kind>(), \
               sorus::hinge::linear_backward_operation<Kind>(),                                          \
               sorus::hinge::sparse_backward_operation<Kind>(), SORUS_HINGE_INSPECTION(Kind),            \
               SORUS_HINGE_SETUP(Kind))
