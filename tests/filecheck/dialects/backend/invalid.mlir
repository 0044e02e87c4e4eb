// RUN: not treadle-opt %s 2>&1 | filecheck %s

// CHECK: a change of layout within a backend is not a permute
func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
  %y = backend.permute %x source = "native" to = "native"
  func.return %y : tensor<4xf32>
}
