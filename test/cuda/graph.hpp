// What a piece of code queues on a stream, captured.
#pragma once

#include "cuda/runtime.hpp"

namespace sorus::test {

class Graph {
 public:
  template <class Body>
  Graph(const Stream& stream, Body body) : stream_(handle(stream)) {
    cuda(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal));
    CHECK_NOTHROW(body());
    cudaGraph_t graph = nullptr;
    cuda(cudaStreamEndCapture(stream_, &graph));
    cuda(cudaGraphInstantiate(&executable_, graph, 0));
    cuda(cudaGraphDestroy(graph));
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { cudaGraphExecDestroy(executable_); }

  void launch() const { cuda(cudaGraphLaunch(executable_, stream_)); }

  [[nodiscard]] Outcome replay(SorusStatus* status) const {
    launch();
    return attempt(sorus_status_wait, status, stream_);
  }

 private:
  cudaStream_t stream_;
  cudaGraphExec_t executable_ = nullptr;
};

}  // namespace sorus::test
