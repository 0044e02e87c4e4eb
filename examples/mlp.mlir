// Two dense layers with constant weights, over a batch of any size. For each row it returns the
// probability of each of three classes, and the likeliest class.
//
//   treadle run examples/mlp.mlir --shape x=5x4

!features = tensor<?x4xf32, #treadle.dims<batch>>
!probabilities = tensor<?x3xf32, #treadle.dims<batch>>
!classes = tensor<?xi64, #treadle.dims<batch>>

func.func @main(%x: !features) -> (!probabilities, !classes)
    attributes {treadle.outputs = ["probabilities", "classes"]} {
  %weights1 = graph.constant dense<[[ 0.5, -1.0,  0.25,  0.0,  1.5, -0.5],
                                    [-0.5,  0.75, 1.0,  -1.25, 0.0,  0.5],
                                    [ 1.0,  0.5, -0.75,  0.5, -1.0,  0.25],
                                    [ 0.0, -0.25, 0.5,   1.0,  0.5, -1.5]]> : tensor<4x6xf32>
  %bias1 = graph.constant dense<[0.1, 0.0, -0.1, 0.2, 0.0, -0.2]> : tensor<6xf32>
  %weights2 = graph.constant dense<[[ 1.0, -0.5,  0.0],
                                    [-1.0,  1.0,  0.5],
                                    [ 0.5,  0.25, -1.0],
                                    [ 0.0, -1.0,  1.0],
                                    [ 0.75, 0.0, -0.5],
                                    [-0.25, 0.5,  0.75]]> : tensor<6x3xf32>
  %zero = graph.constant dense<0.0> : tensor<f32>

  %product = graph.matmul %x, %weights1
  %shifted = graph.add %product, %bias1
  %hidden = graph.max %shifted, %zero

  %logits = graph.matmul %hidden, %weights2
  %probabilities = graph.softmax %logits axes = [1]
  %classes = graph.arg_reduce %logits max axis = 1
  return %probabilities, %classes : !probabilities, !classes
}
