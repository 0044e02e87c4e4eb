// RUN: treadle-opt %s -p infer-shapes --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL: @fixed_by_an_op
// CHECK-SAME: %x: tensor<?x4xf32, #treadle.dims<arg0_dim0>>
// CHECK-SAME: -> tensor<?x8xf32, #treadle.dims<arg0_dim0>>
func.func @fixed_by_an_op(%x: tensor<?x?xf32>, %w: tensor<4x8xf32>) -> tensor<*xf32> {
  %y = graph.matmul %x, %w
  func.return %y : tensor<*xf32>
}

// CHECK-LABEL: @unified
// CHECK-SAME: %a: tensor<?xf32, #treadle.dims<N>>, %b: tensor<?xf32, #treadle.dims<N>>
// CHECK: graph.lt {{.*}} : tensor<?xi1, #treadle.dims<N>>
func.func @unified(%a: tensor<?xf32>, %b: tensor<?xf32>, %c: tensor<?xf32, #treadle.dims<N>>)
    -> tensor<?xi1> {
  %sum = graph.add %a, %b
  %y = graph.lt %sum, %c : tensor<?xi1>
  func.return %y : tensor<?xi1>
}

// CHECK-LABEL: @independent
// CHECK: graph.concat {{.*}} : tensor<?xf32, #treadle.dims<arg0_dim0 + arg1_dim0>>
func.func @independent(%a: tensor<?xf32>, %b: tensor<?xf32>) -> tensor<?xf32> {
  %y = graph.concat %a, %b axis = 0 : tensor<?xf32>
  func.return %y : tensor<?xf32>
}

// CHECK-LABEL: @fixed_by_a_written_type(%x: tensor<5xf32>)
func.func @fixed_by_a_written_type(%x: tensor<?xf32>) -> tensor<5xf32> {
  %y = graph.exp %x : tensor<5xf32>
  func.return %y : tensor<5xf32>
}

// -----

func.func @contradiction(%x: tensor<?xf32>, %a: tensor<3xf32>, %b: tensor<4xf32>) -> tensor<*xf32> {
  %sum = graph.add %x, %a
  // expected-error @below {{3 is not 4}}
  %y = graph.add %x, %b
  func.return %y : tensor<*xf32>
}

// -----

// expected-error @below {{argument 0 must be a ranked tensor}}
func.func @unranked(%x: tensor<*xf32>) -> tensor<*xf32> {
  func.return %x : tensor<*xf32>
}

// -----

// An op with no type at all can be returned as what it turns out to be.
// CHECK-LABEL: @untyped
// CHECK: graph.sub %a, %b : tensor<?x3xf32, #treadle.dims<{{\w+}}>>
func.func @untyped(%a: tensor<?x3xf32>, %b: tensor<3xf32>) -> tensor<?x3xf32> {
  %y = graph.sub %a, %b
  return %y : tensor<?x3xf32>
}
