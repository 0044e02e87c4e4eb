// RUN: treadle-opt %s -p fold-constants | filecheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: %y = graph.constant dense<[1.0, 2.0, nan]>
// CHECK-NEXT: func.return %y
func.func @chain() -> tensor<3xf32> {
  %a = graph.constant dense<[-1, -4, 1]> : tensor<3xi32>
  %b = graph.neg %a
  %c = graph.cast %b to = f32
  %y = graph.sqrt %c
  func.return %y : tensor<3xf32>
}

// CHECK-LABEL: @splat
// CHECK-NEXT: %[[SCALAR:.*]] = graph.constant dense<7.0> : tensor<f32>
// CHECK-NEXT: %y = graph.broadcast %[[SCALAR]] shape = [3]
// CHECK-NEXT: %zeros = graph.constant dense<[0.0, -0.0]>
func.func @splat() -> (tensor<3xf32>, tensor<2xf32>) {
  %y = graph.constant dense<[7.0, 7.0, 7.0]> : tensor<3xf32>
  %zeros = graph.constant dense<[0.0, -0.0]> : tensor<2xf32>
  func.return %y, %zeros : tensor<3xf32>, tensor<2xf32>
}

// CHECK-LABEL: @never_blown_up
// CHECK: %wide = graph.broadcast %a
// CHECK-NEXT: %y = graph.exp %wide
func.func @never_blown_up() -> tensor<5000x2xf32> {
  %a = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %wide = graph.broadcast %a shape = [5000, 2]
  %y = graph.exp %wide
  func.return %y : tensor<5000x2xf32>
}

// CHECK-LABEL: @left_for_run_time
// CHECK: graph.gather
// CHECK: graph.size N
// CHECK: graph.slice
func.func @left_for_run_time(%x: tensor<?xf32, #treadle.dims<N>>)
    -> (tensor<f32>, tensor<i64>, tensor<1xf32>) {
  %a = graph.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %outside = graph.constant dense<2> : tensor<i64>
  %fault = graph.gather %a, %outside axis = 0
  %size = graph.size N
  %either = graph.slice %a starts = [N mod 2] steps = [1] shape = [1]
  func.return %fault, %size, %either : tensor<f32>, tensor<i64>, tensor<1xf32>
}
