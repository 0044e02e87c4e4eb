// RUN: treadle-opt %s -p insert-permutes,insert-permutes | filecheck %s
// RUN: treadle-opt %s -p insert-permutes,remove-permutes | filecheck %s --check-prefix=SHARED

builtin.module attributes {backend.layouts = {builtin = ["dense"], native = ["dense"], numpy = ["strided", "dense"]}} {
  // CHECK-LABEL: @main
  // CHECK-NEXT: %[[X:.*]] = backend.permute %x source = "builtin" to = "numpy"
  // CHECK-NEXT: %c = graph.constant
  // CHECK-NEXT: %e = graph.add %[[X]], %c
  // CHECK-NEXT: %[[E:.*]] = backend.permute %e source = "numpy" to = "native"
  // CHECK-NEXT: %t = graph.transpose %[[E]]
  // CHECK-NEXT: %m = graph.mul %t, %[[E]]
  // CHECK-NEXT: %[[OUT:.*]] = backend.permute %m source = "native" to = "builtin"
  // CHECK-NEXT: %[[M:.*]] = backend.permute %m source = "native" to = "numpy"
  // CHECK-NEXT: %unused = graph.sub %[[M]], %e
  // CHECK-NEXT: func.return %[[OUT]]

  // SHARED-LABEL: @main
  // SHARED-NEXT: %c = graph.constant
  // SHARED-NEXT: %e = graph.add %x, %c
  // SHARED-NEXT: backend.permute %e source = "numpy" to = "native"
  // SHARED-NOT: backend.permute
  // SHARED: func.return %m
  func.func @main(%x: tensor<4x4xf32>) -> tensor<4x4xf32> {
    %c = graph.constant dense<2.0> : tensor<f32>
    %e = graph.add %x, %c attributes {backend = "numpy"}
    %t = graph.transpose %e axes = [1, 0] attributes {backend = "native"}
    %m = graph.mul %t, %e attributes {backend = "native"}
    %unused = graph.sub %m, %e attributes {backend = "numpy"}
    func.return %m : tensor<4x4xf32>
  }
}
