func.func private @twice(%x: tensor<6x5xf32>) -> tensor<6x5xf32> {
  %0 = arith.addf %x, %x : tensor<6x5xf32>
  return %0 : tensor<6x5xf32>
}

func.func @main(%a: tensor<6x7xf32>, %b: tensor<5x7xf32>, %c: tensor<6x5xf32>, %v: tensor<7xf32>,
                %image: tensor<1x2x9x9xf32>, %filter: tensor<2x3x3xf32>, %q: tensor<4x4xi8>)
    -> (tensor<6x5xf32>, tensor<6xf32>, tensor<f32>, tensor<1x2x3x3xf32>, tensor<4x4xi32>,
        tensor<4x4xi32>, tensor<7x6xf32>, tensor<6x7xf32>) {
  %zero = arith.constant 0.0 : f32
  %product = linalg.matmul indexing_maps = [
      affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%a, %b : tensor<6x7xf32>, tensor<5x7xf32>) outs(%c : tensor<6x5xf32>) -> tensor<6x5xf32>
  %doubled = func.call @twice(%product) : (tensor<6x5xf32>) -> tensor<6x5xf32>

  %ones = arith.constant dense<1.0> : tensor<6xf32>
  %rows = linalg.matvec ins(%a, %v : tensor<6x7xf32>, tensor<7xf32>) outs(%ones : tensor<6xf32>) -> tensor<6xf32>
  %start = arith.constant dense<2.5> : tensor<f32>
  %dot = linalg.dot ins(%v, %v : tensor<7xf32>, tensor<7xf32>) outs(%start : tensor<f32>) -> tensor<f32>

  %room = tensor.empty() : tensor<1x2x3x3xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%room : tensor<1x2x3x3xf32>) -> tensor<1x2x3x3xf32>
  %filtered = linalg.depthwise_conv_2d_nchw_chw
      {strides = dense<2> : tensor<2xi64>, dilations = dense<2> : tensor<2xi64>}
      ins(%image, %filter : tensor<1x2x9x9xf32>, tensor<2x3x3xf32>)
      outs(%zeros : tensor<1x2x3x3xf32>) -> tensor<1x2x3x3xf32>

  %offset = arith.constant -3 : i32
  %bias = arith.constant dense<7> : tensor<4x4xi32>
  %quantized = linalg.quantized_matmul ins(%q, %q, %offset, %offset : tensor<4x4xi8>, tensor<4x4xi8>, i32, i32)
      outs(%bias : tensor<4x4xi32>) -> tensor<4x4xi32>
  %unsigned = linalg.matmul {cast = #linalg.type_fn<cast_unsigned>}
      ins(%q, %q : tensor<4x4xi8>, tensor<4x4xi8>) outs(%bias : tensor<4x4xi32>) -> tensor<4x4xi32>

  %tall = tensor.empty() : tensor<7x6xf32>
  %turned = linalg.transpose ins(%a : tensor<6x7xf32>) outs(%tall : tensor<7x6xf32>) permutation = [1, 0]
  %spread = linalg.broadcast ins(%v : tensor<7xf32>) outs(%tall : tensor<7x6xf32>) dimensions = [1]
  %mapped = linalg.map {arith.subf} ins(%turned, %spread : tensor<7x6xf32>, tensor<7x6xf32>) outs(%tall : tensor<7x6xf32>)
  %smooth = linalg.tanh ins(%a : tensor<6x7xf32>) outs(%a : tensor<6x7xf32>) -> tensor<6x7xf32>
  return %doubled, %rows, %dot, %filtered, %quantized, %unsigned, %mapped, %smooth
      : tensor<6x5xf32>, tensor<6xf32>, tensor<f32>, tensor<1x2x3x3xf32>, tensor<4x4xi32>,
        tensor<4x4xi32>, tensor<7x6xf32>, tensor<6x7xf32>
}
