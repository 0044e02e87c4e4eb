// RUN: treadle-opt %s --split-input-file -p infer-shapes,merge-steps | filecheck %s

// Five steps become two iterations of two, and one step after the loop.
// CHECK-LABEL: @main
// CHECK-NEXT: %[[LOOP:.*]] = graph.for k < 2 carry(%[[H0:.*]] = %x) {
// CHECK-NEXT: %[[R0:.*]] = graph.slice %rows starts = [min(4, k * 2), 0]
// CHECK-NEXT: %[[H1:.*]] = graph.mul %[[H0]], %[[R0]]
// CHECK-NEXT: %[[R1:.*]] = graph.slice %rows starts = [min(4, k * 2 + 1), 0]
// CHECK-NEXT: %[[H2:.*]] = graph.mul %[[H1]], %[[R1]]
// CHECK-NEXT: graph.yield %[[H2]]
// CHECK-NEXT: }
// CHECK-NEXT: %[[R4:.*]] = graph.slice %rows starts = [4, 0]
// CHECK-NEXT: %[[H5:.*]] = graph.mul %[[LOOP]], %[[R4]]
// CHECK-NEXT: func.return %[[H5]]
func.func @main(%x: tensor<1x8xf32>, %rows: tensor<5x8xf32>) -> tensor<1x8xf32> {
  %y = graph.for k < 5 carry(%h = %x) {
    %row = graph.slice %rows starts = [min(k, 4), 0] steps = [1, 1] shape = [1, 8]
    %next = graph.mul %h, %row
    graph.yield %next
  }
  func.return %y : tensor<1x8xf32>
}

// -----

// An element that reads its neighbours needs the whole of the step before.
// CHECK-LABEL: @main
// CHECK-NEXT: graph.for k < 16
func.func @main(%x: tensor<8x8xf32>) -> tensor<8x8xf32> {
  %y = graph.for k < 16 carry(%h = %x) {
    %flipped = graph.transpose %h axes = [1, 0]
    %next = graph.add %h, %flipped
    graph.yield %next
  }
  func.return %y : tensor<8x8xf32>
}
