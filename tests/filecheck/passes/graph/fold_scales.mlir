// RUN: treadle-opt %s -p fold-scales --verify-diagnostics | filecheck %s

!m = tensor<2x2xf32>

// CHECK-LABEL: @scale
// CHECK-NEXT: %[[W:.*]] = graph.constant dense<{{..}}10.0, 1.0], [30.0, 2.0]]>
// CHECK-NEXT: %[[P:.*]] = graph.matmul %x, %[[W]]
// CHECK-NEXT: %[[BIAS:.*]] = graph.constant dense<[10.0, 3.0]>
// CHECK-NEXT: %y = graph.add %[[P]], %[[BIAS]]
func.func @scale(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %bias = graph.constant dense<[1.0, 6.0]> : tensor<2xf32>
  %s = graph.constant dense<[10.0, 0.5]> : tensor<2xf32>
  %p = graph.matmul %x, %w
  %sum = graph.add %p, %bias
  %y = graph.mul %s, %sum
  func.return %y : !m
}

// CHECK-LABEL: @batch_norm
// CHECK-NEXT: %[[W:.*]] = graph.constant dense<{{...}}0.5]], {{..}}-3.0]]]>
// CHECK-NEXT: %[[P:.*]] = graph.conv %x, %[[W]]
// CHECK-NEXT: %[[SHIFT:.*]] = graph.constant dense<{{..}}-0.5], [9.0]]>
// CHECK-NEXT: %y = graph.add %[[P]], %[[SHIFT]]
func.func @batch_norm(%x: tensor<1x1x5xf32>) -> tensor<1x2x5xf32> {
  %w = graph.constant dense<[[[1.0]], [[3.0]]]> : tensor<2x1x1xf32>
  %gain = graph.constant dense<[[1.0], [-3.0]]> : tensor<2x1xf32>
  %bias = graph.constant dense<1.0> : tensor<f32>
  %v = graph.constant dense<[[3.0], [8.0]]> : tensor<2x1xf32>
  %p = graph.conv %x, %w strides = [1] dilations = [1] groups = 1
  %y = graph.batch_norm %p, %gain, %bias, %v, %v epsilon = 1.0
  func.return %y : tensor<1x2x5xf32>
}

// CHECK-LABEL: @zero_scale
// CHECK: %y = graph.mul %p, %s
func.func @zero_scale(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[0.0, 1.0]> : tensor<2xf32>
  // expected-remark @below {{zero, extreme}}
  %p = graph.matmul %x, %w
  %y = graph.mul %p, %s
  func.return %y : !m
}

// CHECK-LABEL: @infinite_scale
// CHECK: %y = graph.mul %p, %s
func.func @infinite_scale(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[inf, 1.0]> : tensor<2xf32>
  // expected-remark @below {{zero, extreme}}
  %p = graph.matmul %x, %w
  %y = graph.mul %p, %s
  func.return %y : !m
}

// CHECK-LABEL: @weight_overflows
// CHECK: %y = graph.mul %p, %s
func.func @weight_overflows(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0e38, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[100.0, 1.0]> : tensor<2xf32>
  // expected-remark @below {{not be finite}}
  %p = graph.matmul %x, %w
  %y = graph.mul %p, %s
  func.return %y : !m
}

// CHECK-LABEL: @weight_underflows
// CHECK: %y = graph.mul %p, %s
func.func @weight_underflows(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0e-37, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[0.001, 1.0]> : tensor<2xf32>
  // expected-remark @below {{would underflow}}
  %p = graph.matmul %x, %w
  %y = graph.mul %p, %s
  func.return %y : !m
}

// CHECK-LABEL: @negative_scale
// CHECK: %y = graph.mul %p, %s
func.func @negative_scale(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[-2.0, 1.0]> : tensor<2xf32>
  %p = graph.matmul %x, %w
  %y = graph.mul %p, %s
  func.return %y : !m
}

// CHECK-LABEL: @scale_for_each_row
// CHECK: %y = graph.mul %p, %s
func.func @scale_for_each_row(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[[2.0], [3.0]]> : tensor<2x1xf32>
  %p = graph.matmul %x, %w
  %y = graph.mul %p, %s
  func.return %y : !m
}

// CHECK-LABEL: @division
// CHECK: %y = graph.div %p, %s
func.func @division(%x: !m) -> !m {
  %w = graph.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !m
  %s = graph.constant dense<[3.0, 5.0]> : tensor<2xf32>
  %p = graph.matmul %x, %w
  %y = graph.div %p, %s
  func.return %y : !m
}
