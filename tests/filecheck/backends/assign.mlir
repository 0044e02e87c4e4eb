// RUN: treadle-opt %s -p 'assign-backends{ops="graph.exp=numpy" nodes="second=native"}' | filecheck %s
// RUN: not treadle-opt %s -p 'assign-backends{nodes="first=onnxruntime"}' 2>&1 | filecheck %s --check-prefix=REFUSED

// REFUSED: no backend can run 1 of the nodes
// REFUSED: onnxruntime: it runs only ONNX's operators

// CHECK: backend.layouts = {builtin = ["dense"], native = ["dense"], numpy = ["strided", "dense"]}
func.func @main(%x: tensor<4xf32>, %c: tensor<i1>) -> tensor<4xf32> {
  // CHECK: %one = graph.constant dense<1.0> : tensor<f32>{{$}}
  %one = graph.constant dense<1.0> : tensor<f32>
  // CHECK-NEXT: {node = "first", backend = "numpy"}
  %first = graph.exp %x
  // CHECK-NEXT: {node = "second", backend = "native"}
  %second = graph.exp %first
  // CHECK-NEXT: graph.if %c attributes {node = "whole", backend = "native"}
  %whole = graph.if %c {
    %sum = graph.add %second, %one
    graph.yield %sum
  } else {
    graph.yield %x
  }
  // CHECK: graph.if %c attributes {node = "spanning"} {
  %spanning = graph.if %c {
    %e = graph.exp %whole
    graph.yield %e
  } else {
    %n = graph.neg %whole
    graph.yield %n
  }
  func.return %spanning : tensor<4xf32>
}
