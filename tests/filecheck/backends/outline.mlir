// RUN: treadle-opt %s -p outline-partitions --split-input-file | filecheck %s

// The sine waits for nothing, so the native nodes on both sides of it are one partition.
// CHECK-LABEL: @beside
// CHECK-NEXT: %s = backend.run @numpy0 with %x
// CHECK-NEXT: %y = backend.run @native0 with %x, %s
// CHECK-NEXT: func.return %y
func.func @beside(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = graph.exp %x attributes {backend = "native"}
  %s = graph.sin %x attributes {backend = "numpy"}
  %y = graph.add %e, %s attributes {backend = "native"}
  func.return %y : tensor<4xf32>
}

// -----

// Here one partition would be a cycle. Each gets its own copy of the constant.
// CHECK-LABEL: @between
// CHECK-NEXT: %e = backend.run @native0 with %x
// CHECK-NEXT: %s = backend.run @numpy0 with %e
// CHECK-NEXT: %y = backend.run @native1 with %s
// CHECK: @native0
// CHECK-NEXT: graph.constant
// CHECK: @native1
// CHECK-NEXT: graph.constant
func.func @between(%x: tensor<4xf32>) -> tensor<4xf32> {
  %c = graph.constant dense<2.0> : tensor<f32>
  %e = graph.add %x, %c attributes {backend = "native"}
  %s = graph.sin %e attributes {backend = "numpy"}
  %y = graph.mul %s, %c attributes {backend = "native"}
  func.return %y : tensor<4xf32>
}

// -----

// The loop stays, and its counter reaches the partition as the size of an empty tensor.
// CHECK-LABEL: @counting
// CHECK-NEXT: graph.for k < 3
// CHECK-NEXT: %[[K:.*]] = backend.extent k
// CHECK-NEXT: %n = backend.run @native0 with %[[K]]
// CHECK-NEXT: %b = backend.run @numpy0 with %a, %n
func.func @counting(%x: tensor<i64>) -> tensor<i64> {
  %y = graph.for k < 3 carry(%a = %x) {
    %n = graph.size k attributes {backend = "native"}
    %b = graph.add %a, %n attributes {backend = "numpy"}
    graph.yield %b
  }
  func.return %y : tensor<i64>
}
