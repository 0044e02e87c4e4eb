// RUN: treadle-opt %s --split-input-file -p convert-linalg-to-loop | filecheck %s

// The output operand is the initial value, and the empty tensor leaves no trace.
// CHECK-LABEL: @main(%a: tensor<4x8xf32>, %b: tensor<8x2xf32>)
// CHECK-NEXT: %[[FILLED:.*]] = loop.stage [i0: 4, i1: 2] {
// CHECK-NEXT: loop.constant -inf : f32
// CHECK: loop.stage [i0: 4, i1: 2] {
// CHECK-NEXT: %[[SUM:.*]] = loop.reduce add [r0: 8] {
// CHECK-DAG: loop.load %a[i0, r0]
// CHECK-DAG: loop.load %b[r0, i1]
// CHECK: %[[INITIAL:.*]] = loop.load %[[FILLED]][i0, i1]
// CHECK-NEXT: loop.add %[[INITIAL]], %[[SUM]]
func.func @main(%a: tensor<4x8xf32>, %b: tensor<8x2xf32>) -> tensor<4x2xf32> {
  %low = arith.constant 0xFF800000 : f32
  %room = tensor.empty() : tensor<4x2xf32>
  %filled = linalg.fill ins(%low : f32) outs(%room : tensor<4x2xf32>) -> tensor<4x2xf32>
  %0 = linalg.matmul ins(%a, %b : tensor<4x8xf32>, tensor<8x2xf32>)
      outs(%filled : tensor<4x2xf32>) -> tensor<4x2xf32>
  return %0 : tensor<4x2xf32>
}

// -----

// An index that is computed from the loops is neither a gather nor checked.
// CHECK-LABEL: @main(%x: tensor<8xf32>)
// CHECK-NEXT: loop.stage [i0: 8] {
// CHECK-NEXT: loop.load %x[7 - i0] : f32
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
  %last = arith.constant 7 : index
  %0 = tensor.generate {
  ^bb0(%i: index):
    %back = arith.subi %last, %i : index
    %element = tensor.extract %x[%back] : tensor<8xf32>
    tensor.yield %element : f32
  } : tensor<8xf32>
  return %0 : tensor<8xf32>
}

// -----

// CHECK-LABEL: @main(%x: tensor<2xf32>)
// CHECK-NEXT: graph.neg %x
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = graph.neg %x
  func.return %0 : tensor<2xf32>
}
