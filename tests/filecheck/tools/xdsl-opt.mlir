// Stock xdsl-opt finds our dialects and passes.
// RUN: xdsl-opt %s -p legalize | filecheck %s

func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  // CHECK: graph.exp
  %0 = graph.sigmoid %x
  func.return %0 : tensor<4xf32>
}
