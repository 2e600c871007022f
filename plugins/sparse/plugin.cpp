// The sparse plugin's declarations. Options are in the order of the enums in arguments.hpp.
#include <array>

#include "operations.hpp"
#include "sorus/sdk.hpp"

namespace sorus::sparse {
namespace {

constexpr std::array<const char*, 4> kLayouts = {"csr", "csc", "bsr", "bsc"};

template <class Code>
Operation declare(const char* name, const char* summary, const std::vector<Argument>& inputs,
                  const std::vector<Argument>& outputs, const std::vector<SorusOption>& options,
                  void (*describe)(const SorusFault&) = nullptr) {
  return {.name = join("sparse.", name),
          .summary = summary,
          .inputs = inputs,
          .outputs = outputs,
          .options = options,
          .flags = SORUS_CHECKS_INDICES,
          .infer = Code::infer,
          .cpu = Code::template run<Cpu>,
          .cuda = SORUS_IF_CUDA(Code::template run<Gpu>),
          .describe = describe};
}

std::vector<Operation> operations() {
  const Argument indices = {"indices", SORUS_STRIDED};
  const Argument values = {"values"};
  const Argument count = {"count", SORUS_OPTIONAL};
  const std::vector<Argument> result = {{"indices"}, values, count};
  const std::vector<Argument> pair = {
      {"a_indices", SORUS_STRIDED}, {"a_values"}, {"b_indices", SORUS_STRIDED}, {"b_values"}};

  const SorusOption shape = ints_option("shape");
  const SorusOption coalesced = bool_option("coalesced", false);
  const SorusOption drop_zeros = bool_option("drop_zeros", false);
  const SorusOption alpha = real_option("alpha", 1);
  const SorusOption alpha_imag = real_option("alpha_imag", 0);
  const SorusOption layout = choice_option("layout", std::span(kLayouts).first(2));
  const std::vector<SorusOption> of_pair = {ints_option("a_shape"), bool_option("a_coalesced", false),
                                            ints_option("b_shape"), bool_option("b_coalesced", false)};
  std::vector<SorusOption> of_sum = of_pair;
  of_sum.insert(of_sum.end(), {alpha, alpha_imag, drop_zeros});

  return {
      declare<Coalesce>("coalesce", "Sorts a COO tensor's entries and sums those that share a cell.",
                        {indices, values}, result, {shape, coalesced, drop_zeros}),
      declare<Binary<true>>("add", "a + alpha * b, on the union of their cells.", pair, result, of_sum),
      declare<Binary<false>>("multiply", "a * b, on the intersection of their cells.", pair, result, of_pair),
      declare<AddTo>("add_to", "Adds alpha times a COO tensor to a dense one, in place.",
                     {{"dense", SORUS_STRIDED}, indices, values}, {{"dense", SORUS_STRIDED, 1}},
                     {shape, coalesced, alpha, alpha_imag, bool_option("deterministic", false)}),
      declare<ToDense>("to_dense", "A COO tensor with zeros in its other cells.", {indices, values},
                       {{"dense"}}, {shape, coalesced}),
      declare<Gather>("gather", "The values of a dense tensor at some indices.",
                      {{"source", SORUS_STRIDED}, indices}, {values}, {}),
      declare<GatherCoo>(
          "gather_coo", "The values of a COO tensor at some indices, and zero where it has none.",
          {{"source_indices", SORUS_STRIDED}, {"source_values"}, indices}, {values}, {shape, coalesced}),
      declare<ToCsr>("to_csr", "A COO matrix in CSR or CSC form.", {indices, values},
                     {{"compressed"}, {"plain"}, values, count}, {shape, coalesced, layout}),
      declare<FromCsr>("from_csr", "A CSR or CSC matrix in COO form.", {{"compressed"}, {"plain"}, values},
                       result, {shape, layout}, describe_broken_rule),
      declare<Validate>("validate", "Checks batches of CSR, CSC, BSR or BSC indices.",
                        {{"compressed"}, {"plain"}}, {},
                        {shape, choice_option("layout", kLayouts), ints_option("blocksize"),
                         int_option("nnz", -1), bool_option("sorted_distinct", true)},
                        describe_broken_rule)};
}

}  // namespace
}  // namespace sorus::sparse

SORUS_PLUGIN("sparse", sorus::sparse::operations())
