// RUN: treadle-opt %s -p simplify-graph | filecheck %s

// CHECK-LABEL: @cancel
// CHECK-NEXT: func.return %x
func.func @cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %a = graph.transpose %x axes = [1, 2, 0]
  %b = graph.reshape %a shape = [24]
  %c = graph.reshape %b shape = [3, 4, 2]
  %y = graph.transpose %c axes = [2, 0, 1]
  func.return %y : tensor<2x3x4xf32>
}

// CHECK-LABEL: @same_shape_other_order
// CHECK-NEXT: graph.transpose
// CHECK-NEXT: graph.slice
func.func @same_shape_other_order(%x: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %a = graph.transpose %x axes = [1, 0]
  %y = graph.slice %a starts = [2, 0] steps = [-1, 1] shape = [3, 3]
  func.return %y : tensor<3x3xf32>
}

// CHECK-LABEL: @slices_merge
// CHECK-NEXT: %y = graph.slice %x starts = [4] steps = [6] shape = [3]
func.func @slices_merge(%x: tensor<20xf32>) -> tensor<3xf32> {
  %a = graph.slice %x starts = [2] steps = [2] shape = [9]
  %y = graph.slice %a starts = [1] steps = [3] shape = [3]
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @slices_of_a_concat
// CHECK-NEXT: %joined = graph.concat
// CHECK-NEXT: %within = graph.slice %b starts = [1]
// CHECK-NEXT: %across = graph.slice %joined
func.func @slices_of_a_concat(%a: tensor<?xf32, #treadle.dims<N>>, %b: tensor<4xf32>)
    -> (tensor<2xf32>, tensor<2xf32>) {
  %joined = graph.concat %a, %b axis = 0
  %within = graph.slice %joined starts = [N + 1] steps = [1] shape = [2]
  %across = graph.slice %joined starts = [0] steps = [1] shape = [2]
  func.return %within, %across : tensor<2xf32>, tensor<2xf32>
}

// CHECK-LABEL: @regular_gathers
// CHECK-NEXT: %a = graph.slice %x starts = [1] steps = [2] shape = [3]
// CHECK-NEXT: %[[LAST:.*]] = graph.slice %x starts = [7] steps = [1] shape = [1]
// CHECK-NEXT: %b = graph.reshape %[[LAST]] shape = []
func.func @regular_gathers(%x: tensor<8xf32>) -> (tensor<3xf32>, tensor<f32>) {
  %odd = graph.constant dense<[1, 3, 5]> : tensor<3xi64>
  %last = graph.constant dense<-1> : tensor<i64>
  %a = graph.gather %x, %odd axis = 0
  %b = graph.gather %x, %last axis = 0
  func.return %a, %b : tensor<3xf32>, tensor<f32>
}

// CHECK-LABEL: @other_gathers
// CHECK-NOT: graph.slice
func.func @other_gathers(%x: tensor<8xf32>, %maybe_empty: tensor<?xf32, #treadle.dims<N>>)
    -> (tensor<3xf32>, tensor<3xf32>, tensor<f32>) {
  %uneven = graph.constant dense<[1, 2, 4]> : tensor<3xi64>
  %too_far = graph.constant dense<[6, 7, 8]> : tensor<3xi64>
  %first = graph.constant dense<0> : tensor<i64>
  %a = graph.gather %x, %uneven axis = 0
  %b = graph.gather %x, %too_far axis = 0
  %c = graph.gather %maybe_empty, %first axis = 0
  func.return %a, %b, %c : tensor<3xf32>, tensor<3xf32>, tensor<f32>
}

// CHECK-LABEL: @rows_then_columns
// CHECK: %[[ROWS:.*]] = graph.reshape %rows shape = [3, 1]
// CHECK-NEXT: %y = graph.gather %x, %[[ROWS]], %columns axis = 0 in_bounds = true
func.func private @rows_then_columns(%x: tensor<8x8xf32>, %rows: tensor<3xi64>, %columns: tensor<5xi64>) -> tensor<3x5xf32> {
  %some = graph.gather %x, %rows axis = 0 in_bounds = true
  %y = graph.gather %some, %columns axis = 1 in_bounds = true
  func.return %y : tensor<3x5xf32>
}
