// The first layer of an image classifier: a padded 3x3 convolution, a ReLU and 2x2 max pooling.
//
//   treadle compile examples/convolution.mlir --emit loop

func.func @main(%image: tensor<1x3x32x32xf32>, %filters: tensor<16x3x3x3xf32>)
    -> tensor<1x16x16x16xf32> {
  %zero = graph.constant dense<0.0> : tensor<f32>
  %padded = graph.pad %image, %zero low = [0, 0, 1, 1] high = [0, 0, 1, 1]
  %features = graph.conv %padded, %filters strides = [1, 1] dilations = [1, 1] groups = 1
  %active = graph.max %features, %zero
  %pooled = graph.reduce_window %active max window = [2, 2] strides = [2, 2] dilations = [1, 1]
  return %pooled : tensor<1x16x16x16xf32>
}
