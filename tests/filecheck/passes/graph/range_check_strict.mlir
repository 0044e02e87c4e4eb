// RUN: treadle-opt %s -p 'range-check{strict=true}' --split-input-file --verify-diagnostics | filecheck %s

// CHECK: in_bounds = true
func.func @main(%table: tensor<10xf32>, %hash: tensor<8xi32>) -> tensor<8xf32> {
  %ten = graph.constant dense<10> : tensor<i32>
  %slot = graph.mod %hash, %ten
  %y = graph.gather %table, %slot axis = 0
  func.return %y : tensor<8xf32>
}

// -----

func.func @main(%table: tensor<10xf32>, %ids: tensor<8xui8>) -> tensor<8xf32> {
  // expected-error @below {{graph.gather: indices in [0, 255] may leave an axis of size 10}}
  %y = graph.gather %table, %ids axis = 0
  func.return %y : tensor<8xf32>
}

// -----

func.func @main(%a: tensor<2x40000xui8>) -> tensor<2x2xi32> {
  %left = graph.cast %a to = i32
  %right = graph.transpose %left axes = [1, 0]
  // expected-error @below {{lies in [0, 2601000000] and may overflow i32}}
  %y = graph.matmul %left, %right
  func.return %y : tensor<2x2xi32>
}

// -----

// expected-error @below {{'ids' needs [least, greatest] within uint8}}
func.func @main(%ids: tensor<8xui8>) -> tensor<8xui8> attributes {treadle.ranges = {ids = [0, 256]}} {
  func.return %ids : tensor<8xui8>
}

// -----

// expected-error @below {{there is no integer input named 'x'}}
func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> attributes {treadle.ranges = {x = [0, 1]}} {
  func.return %x : tensor<8xf32>
}
