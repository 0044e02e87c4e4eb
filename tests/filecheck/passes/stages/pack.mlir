// RUN: treadle-opt %s -p 'pack-operands{target=x86-64-v3}' --split-input-file | filecheck %s

// CHECK-LABEL: @whole_panels
// CHECK-NEXT: %[[PACKED:.*]] = loop.stage [i0: 32, i1: 256, i2: 16] vectorize
// CHECK-NEXT: loop.load %b[i1, i0 * 16 + i2]
// CHECK: loop.load %a[i0, r0]
// CHECK-NEXT: loop.load %[[PACKED]][i1 floordiv 16, r0, i1 mod 16]
func.func @whole_panels(%a: tensor<600x256xf32>, %b: tensor<256x512xf32>) -> tensor<600x512xf32> {
  %y = loop.stage [i0: 600, i1: 512] vectorize = [i1] lanes = 16 unroll = [i0: 6] {
    %sum = loop.reduce add [r0: 256] {
      %0 = loop.load %a[i0, r0] : f32
      %1 = loop.load %b[r0, i1] : f32
      %2 = loop.mul %0, %1 : f32
      loop.yield %2
    } : f32
    loop.yield %sum
  } : tensor<600x512xf32>
  func.return %y : tensor<600x512xf32>
}

// -----

// CHECK-LABEL: @last_panel_is_guarded
// CHECK-NEXT: loop.stage [i0: 32, i1: 256, i2: 16]
// CHECK-NEXT: %[[INSIDE:.*]] = loop.holds {{.*}}499
// CHECK-NEXT: loop.if %[[INSIDE]] {
// CHECK-NEXT: loop.load %b[i1, i0 * 16 + i2]
func.func @last_panel_is_guarded(%a: tensor<600x256xf32>, %b: tensor<256x500xf32>) -> tensor<600x500xf32> {
  %y = loop.stage [i0: 600, i1: 500] vectorize = [i1] lanes = 16 unroll = [i0: 6] {
    %sum = loop.reduce add [r0: 256] {
      %0 = loop.load %a[i0, r0] : f32
      %1 = loop.load %b[r0, i1] : f32
      %2 = loop.mul %0, %1 : f32
      loop.yield %2
    } : f32
    loop.yield %sum
  } : tensor<600x500xf32>
  func.return %y : tensor<600x500xf32>
}

// -----

// CHECK-LABEL: @read_once
// CHECK-NEXT: %y = loop.stage
// CHECK: loop.load %b[r0, i1]
func.func @read_once(%a: tensor<6x256xf32>, %b: tensor<256x512xf32>) -> tensor<6x512xf32> {
  %y = loop.stage [i0: 6, i1: 512] vectorize = [i1] lanes = 16 unroll = [i0: 6] {
    %sum = loop.reduce add [r0: 256] {
      %0 = loop.load %a[i0, r0] : f32
      %1 = loop.load %b[r0, i1] : f32
      %2 = loop.mul %0, %1 : f32
      loop.yield %2
    } : f32
    loop.yield %sum
  } : tensor<6x512xf32>
  func.return %y : tensor<6x512xf32>
}

// -----

// CHECK-LABEL: @one_panel
// CHECK-NEXT: %y = loop.stage
// CHECK: loop.load %b[r0, i1]
func.func @one_panel(%a: tensor<600x4096xf32>, %b: tensor<4096x16xf32>) -> tensor<600x16xf32> {
  %y = loop.stage [i0: 600, i1: 16] vectorize = [i1] lanes = 16 unroll = [i0: 6] {
    %sum = loop.reduce add [r0: 4096] {
      %0 = loop.load %a[i0, r0] : f32
      %1 = loop.load %b[r0, i1] : f32
      %2 = loop.mul %0, %1 : f32
      loop.yield %2
    } : f32
    loop.yield %sum
  } : tensor<600x16xf32>
  func.return %y : tensor<600x16xf32>
}
