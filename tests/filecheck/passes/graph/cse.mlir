// RUN: treadle-opt %s -p graph-cse | filecheck %s

// CHECK-LABEL: @commuted
// CHECK-NEXT: %s = graph.constant
// CHECK-NEXT: %a = graph.mul %x, %s
// CHECK-NEXT: %y = graph.sub %a, %a
func.func @commuted(%x: tensor<4xf32>) -> tensor<4xf32> {
  %s = graph.constant dense<nan> : tensor<f32>
  %t = graph.constant dense<nan> : tensor<f32>
  %a = graph.mul %x, %s
  %b = graph.mul %t, %x
  %y = graph.sub %a, %b
  func.return %y : tensor<4xf32>
}

// CHECK-LABEL: @only_alike
// CHECK: %y = graph.concat %a, %b, %c, %d, %plus, %minus
func.func @only_alike(%x: tensor<4xf32>, %z: tensor<4xf32>) -> tensor<14xf32> {
  %a = graph.sub %x, %z
  %b = graph.sub %z, %x
  %c = graph.slice %x starts = [0] steps = [1] shape = [2]
  %d = graph.slice %x starts = [1] steps = [1] shape = [2]
  %plus = graph.constant dense<0.0> : tensor<1xf32>
  %minus = graph.constant dense<-0.0> : tensor<1xf32>
  %y = graph.concat %a, %b, %c, %d, %plus, %minus axis = 0
  func.return %y : tensor<14xf32>
}
