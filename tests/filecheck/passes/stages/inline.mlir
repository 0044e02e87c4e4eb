// RUN: treadle-opt %s -p infer-shapes,convert-graph-to-loop,inline-stages --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @chain
// CHECK-NEXT: %y = loop.stage [i0: 4] {
// CHECK-NEXT: %[[X:.*]] = loop.load %x[{{3 - i0|-i0 \+ 3}}]
// CHECK-NEXT: %[[E:.*]] = loop.exp %[[X]]
// CHECK-NEXT: loop.add %[[E]], %[[E]]
func.func @chain(%x: tensor<4xf32>) -> tensor<4xf32> {
  %e = graph.exp %x
  %r = graph.slice %e starts = [3] steps = [-1] shape = [4]
  // expected-remark @below {{it is a result}}
  %y = graph.add %r, %r
  func.return %y : tensor<4xf32>
}

// -----

// CHECK-LABEL: @epilogue
// CHECK-NEXT: %y = loop.stage [i0: 8] {
// CHECK-NEXT: %[[SUM:.*]] = loop.reduce add [r0: 64]
// CHECK: loop.sqrt %[[SUM]]
func.func @epilogue(%x: tensor<8x64xf32>) -> tensor<8xf32> {
  %sum = graph.reduce %x add axes = [1]
  // expected-remark @below {{it is a result}}
  %y = graph.sqrt %sum
  func.return %y : tensor<8xf32>
}

// -----

// CHECK-LABEL: @repeated
// CHECK-NEXT: %e = loop.stage
// CHECK: %sum = loop.stage
// CHECK: %y = loop.stage
// CHECK-DAG: loop.load %e[i1]
// CHECK-DAG: loop.load %sum[i1]
func.func @repeated(%x: tensor<64x64xf32>, %v: tensor<64xf32>) -> tensor<64x64xf32> {
  // expected-remark @below {{it would be computed 64 times}}
  %e = graph.exp %v
  // expected-remark @below {{only where each element is read once}}
  %sum = graph.reduce %x add axes = [0]
  %scaled = graph.mul %x, %e
  // expected-remark @below {{it is a result}}
  %y = graph.sub %scaled, %sum
  func.return %y : tensor<64x64xf32>
}

// -----

// CHECK-LABEL: @gathered
// CHECK-NEXT: %e = loop.stage
// CHECK: loop.load %e[v0] with
func.func @gathered(%x: tensor<8xf32>, %rows: tensor<3xi64>) -> tensor<3xf32> {
  // expected-remark @below {{indices that depend on data}}
  %e = graph.exp %x
  // expected-remark @below {{it is a result}}
  %y = graph.gather %e, %rows axis = 0 in_bounds = true
  func.return %y : tensor<3xf32>
}

// -----

// CHECK-LABEL: @decided_guard
// CHECK-NEXT: %y = loop.stage [i0: 4] {
// CHECK-NEXT: loop.load %x[i0]
// CHECK-NEXT: loop.yield
func.func @decided_guard(%x: tensor<4xf32>, %fill: tensor<f32>) -> tensor<4xf32> {
  %padded = graph.pad %x, %fill low = [2] high = [2]
  // expected-remark @below {{it is a result}}
  %y = graph.slice %padded starts = [2] steps = [1] shape = [4]
  func.return %y : tensor<4xf32>
}

// -----

// A gather reads through a view, so the table is not copied.
// CHECK-LABEL: @gather_from_view
// CHECK-NEXT: loop.stage [i0: 3, i1: 8]
// CHECK: loop.load %x[i1, v0]
func.func @gather_from_view(%x: tensor<8x9xf32>, %at: tensor<3xi64>) -> tensor<3x8xf32> {
  %t = graph.transpose %x axes = [1, 0]
  %y = graph.gather %t, %at axis = 0 in_bounds = true
  func.return %y : tensor<3x8xf32>
}

// -----

// CHECK-LABEL: @flattened_transposition
// CHECK-NEXT: %t = loop.stage [i0: 30, i1: 20]
// CHECK: %y = loop.stage [i0: 600]
func.func @flattened_transposition(%x: tensor<20x30xf32>) -> tensor<600xf32> {
  // expected-remark @below {{a transposition needs both of its axes}}
  %t = graph.transpose %x axes = [1, 0]
  // expected-remark @below {{it is a result}}
  %y = graph.reshape %t shape = [600]
  func.return %y : tensor<600xf32>
}

// -----

// CHECK-LABEL: @interleaved_product
// CHECK-NEXT: %p = loop.stage [i0: 2, i1: 64]
// CHECK: %y = loop.stage [i0: 128]
func.func @interleaved_product(%a: tensor<2x9xf32>, %b: tensor<9x64xf32>) -> tensor<128xf32> {
  // expected-remark @below {{interleaves the axes}}
  %p = graph.matmul %a, %b
  %t = graph.transpose %p axes = [1, 0]
  // expected-remark @below {{it is a result}}
  %y = graph.reshape %t shape = [128]
  func.return %y : tensor<128xf32>
}

// -----

// CHECK-LABEL: @product_stays_rounded
// CHECK: loop.reduce add [r0: 64] round_products = true {
// CHECK: loop.reduce add [r0: 64] {
func.func @product_stays_rounded(%x: tensor<64x64xf32>) -> (tensor<64xf32>, tensor<64x64xf32>) {
  %p = graph.mul %x, %x
  // expected-remark @below {{it is a result}}
  %sum = graph.reduce %p add axes = [1]
  // expected-remark @below {{it is a result}}
  %contraction = graph.matmul %x, %x
  func.return %sum, %contraction : tensor<64xf32>, tensor<64x64xf32>
}
