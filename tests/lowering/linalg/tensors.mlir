func.func @main(%x: tensor<6x8xf32>)
    -> (tensor<3xf32>, tensor<6x8xf32>, tensor<12x8xf32>, tensor<9x9xf32>, tensor<2x2xf32>,
        tensor<8x6xf32>, tensor<4xf32>, tensor<3xbf16>, tensor<2xi32>, tensor<2x24xf32>) {
  %c1 = arith.constant 1 : index
  %c7 = arith.constant 7 : index
  %row = tensor.extract_slice %x[%c1, 2] [1, 3] [1, 2] : tensor<6x8xf32> to tensor<3xf32>
  %column = tensor.insert_slice %row into %x[1, 5] [3, 1] [2, 1] : tensor<3xf32> into tensor<6x8xf32>
  %joined = tensor.concat dim(0) %x, %column : (tensor<6x8xf32>, tensor<6x8xf32>) -> tensor<12x8xf32>
  %low = arith.constant 0xFF800000 : f32
  %padded = tensor.pad %x low[1, 0] high[2, 1] {
  ^bb0(%i: index, %j: index):
    tensor.yield %low : f32
  } : tensor<6x8xf32> to tensor<9x9xf32>
  %corner = tensor.extract %x[%c1, %c7] : tensor<6x8xf32>
  %square = arith.mulf %corner, %corner : f32
  %few = tensor.from_elements %corner, %low, %square, %corner : tensor<2x2xf32>
  %flipped = tensor.generate {
  ^bb0(%i: index, %j: index):
    %back = arith.subi %c7, %i : index
    %around = affine.apply affine_map<(d)[s] -> ((d + s) mod 6)>(%j)[%c1]
    %element = tensor.extract %x[%around, %back] : tensor<6x8xf32>
    tensor.yield %element : f32
  } : tensor<8x6xf32>
  %special = arith.constant dense<[0xFF800000, 0x7FC00000, 0.0, -0.0]> : tensor<4xf32>
  %brain = arith.constant dense<[1.5, 0xFF80, -2.0]> : tensor<3xbf16>
  %stored = arith.constant dense_resource<weights> : tensor<2xi32>
  %split = tensor.expand_shape %x [[0, 1], [2]] output_shape [2, 3, 8] : tensor<6x8xf32> into tensor<2x3x8xf32>
  %merged = tensor.collapse_shape %split [[0], [1, 2]] : tensor<2x3x8xf32> into tensor<2x24xf32>
  return %row, %column, %joined, %padded, %few, %flipped, %special, %brain, %stored, %merged
      : tensor<3xf32>, tensor<6x8xf32>, tensor<12x8xf32>, tensor<9x9xf32>, tensor<2x2xf32>,
        tensor<8x6xf32>, tensor<4xf32>, tensor<3xbf16>, tensor<2xi32>, tensor<2x24xf32>
}

{-# dialect_resources: {builtin: {weights: "0x0400000005000000FEFFFFFF"}} #-}
