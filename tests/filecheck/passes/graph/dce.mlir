// RUN: treadle-opt %s -p graph-dce | filecheck %s

// CHECK-LABEL: @unused_chain
// CHECK-NEXT: %y = graph.neg %x
// CHECK-NEXT: func.return %y
func.func @unused_chain(%x: tensor<4xf32>) -> tensor<4xf32> {
  %a = graph.exp %x
  %b = graph.mul %a, %a
  %c = graph.mul %b, %b
  %y = graph.neg %x
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @index_may_be_wrong
// CHECK-NEXT: %checked = graph.gather
// CHECK-NEXT: func.return %x
func.func @index_may_be_wrong(%x: tensor<4xf32>, %i: tensor<2xi32>) -> tensor<4xf32> {
  %checked = graph.gather %x, %i axis = 0
  %proven = graph.gather %x, %i axis = 0 in_bounds = true
  func.return %x : tensor<4xf32>
}
