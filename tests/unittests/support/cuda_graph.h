#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "rig.h"

namespace tokendraw::test {

class OwnStream {
 public:
  OwnStream() {
    EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
  }
  OwnStream(const OwnStream&) = delete;
  OwnStream& operator=(const OwnStream&) = delete;
  ~OwnStream() { cudaStreamDestroy(stream_); }
  operator Stream() const { return stream_; }

 private:
  Stream stream_ = nullptr;
};

class Graph {
 public:
  Graph(Stream stream, const std::function<void()>& work) : stream_(stream) {
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    work();
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    EXPECT_EQ(cudaGraphGetNodes(graph, nullptr, &nodes_), cudaSuccess);
    EXPECT_EQ(cudaGraphInstantiate(&replay_, graph), cudaSuccess);
    cudaGraphDestroy(graph);
  }
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph() { cudaGraphExecDestroy(replay_); }

  size_t nodes() const { return nodes_; }
  void replay() const { EXPECT_EQ(cudaGraphLaunch(replay_, stream_), cudaSuccess); }

 private:
  Stream stream_;
  cudaGraphExec_t replay_ = nullptr;
  size_t nodes_ = 0;
};

}  // namespace tokendraw::test
