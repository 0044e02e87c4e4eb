// RUN: treadle-opt %s -p 'form-dots{target=x86-64-v3}' | filecheck %s --check-prefixes=CHECK,PAIRS
// RUN: treadle-opt %s -p 'form-dots{target=x86-64-v4-vnni}' | filecheck %s --check-prefixes=CHECK,VNNI
// RUN: treadle-opt %s -p 'form-dots{target=aarch64}' | filecheck %s --check-prefix=NEON

// NEON: @weights_are_packed_at_once
// NEON-NOT: dot =

// CHECK-LABEL: @weights_are_packed_at_once
// PAIRS: graph.pad
// PAIRS: %[[X:.*]] = graph.or {{.*}} : tensor<5x2xi32>
// PAIRS-NEXT: %[[W:.*]] = graph.constant dense<{{..}}4325276], [2]]>
// PAIRS-NEXT: %y = graph.matmul %[[X]], %[[W]] dot = dot2
// VNNI: %[[W:.*]] = graph.constant dense<{{..}}4260508]]>
// VNNI-NEXT: %y = graph.matmul %{{.*}}, %[[W]] dot = dot4u
func.func @weights_are_packed_at_once(%x: tensor<5x3xui8>) -> tensor<5x1xi32> {
  %w = graph.constant dense<[[-100], [2], [65]]> : tensor<3x1xi8>
  %a = graph.cast %x to = i32
  %b = graph.cast %w to = i32
  %y = graph.matmul %a, %b
  func.return %y : tensor<5x1xi32>
}

// CHECK-LABEL: @two_products_fit_i16
// PAIRS: %y = graph.matmul {{.*}} dot = dot4n
// PAIRS: %z = graph.matmul {{.*}} dot = dot2
// VNNI: %y = graph.matmul {{.*}} dot = dot4u
func.func @two_products_fit_i16(%x: tensor<5x3xui8>) -> (tensor<5x1xi32>, tensor<5x1xi32>) {
  %a = graph.cast %x to = i32
  %narrow = graph.constant dense<[[-64], [64], [64]]> : tensor<3x1xi32>
  %wider = graph.constant dense<[[-64], [64], [65]]> : tensor<3x1xi32>
  %y = graph.matmul %a, %narrow
  %z = graph.matmul %a, %wider
  func.return %y, %z : tensor<5x1xi32>, tensor<5x1xi32>
}

// CHECK-LABEL: @zero_point
// PAIRS: %y = graph.matmul {{.*}} dot = dot2
// VNNI: %[[DOTS:.*]] = graph.matmul {{.*}} dot = dot4u
// VNNI-NEXT: graph.reduce %b add
// VNNI: %[[EXCESS:.*]] = graph.mul %zero,
// VNNI-NEXT: %y = graph.sub %[[DOTS]], %[[EXCESS]]
func.func @zero_point(%x: tensor<5x8xui8>, %z: tensor<ui8>, %w: tensor<8x3xi8>) -> tensor<5x3xi32> {
  %wide = graph.cast %x to = i32
  %zero = graph.cast %z to = i32
  %a = graph.sub %wide, %zero
  %b = graph.cast %w to = i32
  %y = graph.matmul %a, %b
  func.return %y : tensor<5x3xi32>
}

// CHECK-LABEL: @zero_point_varies_within_a_sum
// CHECK: %y = graph.matmul {{.*}} dot = dot2
func.func @zero_point_varies_within_a_sum(%x: tensor<5x8xui8>, %z: tensor<8xui8>, %w: tensor<8x3xi8>) -> tensor<5x3xi32> {
  %wide = graph.cast %x to = i32
  %zero = graph.cast %z to = i32
  %a = graph.sub %wide, %zero
  %b = graph.cast %w to = i32
  %y = graph.matmul %a, %b
  func.return %y : tensor<5x3xi32>
}

// CHECK-LABEL: @too_wide
// CHECK: %y = graph.matmul %c, %b :
func.func @too_wide(%x: tensor<5x8xui16>, %w: tensor<8x3xi8>) -> tensor<5x3xi32> {
  %a = graph.cast %x to = i32
  %b = graph.cast %w to = i32
  %c = graph.add %a, %a
  %y = graph.matmul %c, %b
  func.return %y : tensor<5x3xi32>
}

// CHECK-LABEL: @wide_sums
// CHECK: %y = graph.matmul %a, %a :
func.func @wide_sums(%x: tensor<8x8xi8>) -> tensor<8x8xi64> {
  %a = graph.cast %x to = i64
  %y = graph.matmul %a, %a
  func.return %y : tensor<8x8xi64>
}

// CHECK-LABEL: @depthwise
// CHECK: %y = graph.conv %a, %b
// CHECK-NOT: dot =
func.func @depthwise(%x: tensor<1x4x9xui8>, %w: tensor<4x1x3xi8>) -> tensor<1x4x7xi32> {
  %a = graph.cast %x to = i32
  %b = graph.cast %w to = i32
  %y = graph.conv %a, %b strides = [1] dilations = [1] groups = 4
  func.return %y : tensor<1x4x7xi32>
}
