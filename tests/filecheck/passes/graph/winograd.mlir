// RUN: treadle-opt %s -p winograd --split-input-file | filecheck %s

// CHECK-LABEL: @many_channels
// CHECK: %[[GUARD:.*]] = graph.reduce {{.*}} min axes = [0, 1, 2] : tensor<i1>
// CHECK-NEXT: %y = graph.if %[[GUARD]] {
// CHECK-NOT: graph.conv
// CHECK: graph.matmul {{.*}} : tensor<6x6x1x8x8x32xf32>
// CHECK: } else {
// CHECK-NEXT: graph.conv %x, %w
// CHECK-NEXT: graph.yield
func.func @many_channels(%x: tensor<1x32x34x34xf32>) -> tensor<1x32x32x32xf32> {
  %w = graph.constant dense<0.5> : tensor<32x32x3x3xf32>
  %y = graph.conv %x, %w strides = [1, 1] dilations = [1, 1] groups = 1 : tensor<1x32x32x32xf32>
  func.return %y : tensor<1x32x32x32xf32>
}

// -----

// The epilogue ends before %gate, because %shifted is also used outside.
// CHECK-LABEL: @epilogue
// CHECK: %shifted = graph.if
// CHECK: graph.add {{.*}}, %residual
// CHECK-NEXT: graph.yield
// CHECK-NEXT: } else {
// CHECK-NEXT: graph.conv
// CHECK-NEXT: graph.sigmoid
// CHECK-NEXT: graph.mul
// CHECK-NEXT: graph.add {{.*}}, %residual
// CHECK-NEXT: graph.yield
// CHECK: %gate = graph.tanh %shifted
!image = tensor<1x32x32x32xf32>
func.func @epilogue(%x: tensor<1x32x34x34xf32>, %residual: !image) -> (!image, !image) {
  %w = graph.constant dense<0.5> : tensor<32x32x3x3xf32>
  %y = graph.conv %x, %w strides = [1, 1] dilations = [1, 1] groups = 1
  %sigmoid = graph.sigmoid %y
  %silu = graph.mul %y, %sigmoid
  %shifted = graph.add %silu, %residual
  %gate = graph.tanh %shifted
  func.return %shifted, %gate : !image, !image
}

// -----

// CHECK-LABEL: @few_channels
// CHECK-NOT: graph.if
// CHECK: graph.conv
func.func @few_channels(%x: tensor<1x3x34x34xf32>) -> tensor<1x3x32x32xf32> {
  %w = graph.constant dense<0.5> : tensor<3x3x3x3xf32>
  %y = graph.conv %x, %w strides = [1, 1] dilations = [1, 1] groups = 1 : tensor<1x3x32x32xf32>
  func.return %y : tensor<1x3x32x32xf32>
}

// -----

// CHECK-LABEL: @strided
// CHECK-NOT: graph.if
// CHECK: graph.conv
func.func @strided(%x: tensor<1x32x35x35xf32>) -> tensor<1x32x17x17xf32> {
  %w = graph.constant dense<0.5> : tensor<32x32x3x3xf32>
  %y = graph.conv %x, %w strides = [2, 2] dilations = [1, 1] groups = 1 : tensor<1x32x17x17xf32>
  func.return %y : tensor<1x32x17x17xf32>
}
