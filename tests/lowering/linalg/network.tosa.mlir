// TOSA's lowering prints named ops, pads, slices, an argmax and a gather.
func.func @main(%x: tensor<1x8x8x3xf32>, %w: tensor<4x3x3x3xf32>, %b: tensor<4xf32>, %q: tensor<2x5xi8>, %flags: tensor<1x3xi1>) -> (tensor<1x4x4x4xf32>, tensor<1x4xi32>, tensor<1x16x16xf32>, tensor<1x3x4xf32>, tensor<4x7xi8>, tensor<1x2x2x4xf32>) {
  %z = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
  %c = tosa.conv2d %x, %w, %b, %z, %z {acc_type = f32, pad = array<i64: 1,1,1,1>, stride = array<i64: 1,1>, dilation = array<i64: 1,1>} : (tensor<1x8x8x3xf32>, tensor<4x3x3x3xf32>, tensor<4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x8x8x4xf32>
  %p = tosa.max_pool2d %c {kernel = array<i64: 2,2>, stride = array<i64: 2,2>, pad = array<i64: 0,0,0,0>} : (tensor<1x8x8x4xf32>) -> tensor<1x4x4x4xf32>
  %av = tosa.avg_pool2d %p, %z, %z {acc_type = f32, kernel = array<i64: 3,3>, stride = array<i64: 2,2>, pad = array<i64: 1,0,1,0>} : (tensor<1x4x4x4xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x2x2x4xf32>
  %s = tosa.const_shape {values = dense<[1,16,4]> : tensor<3xindex>} : () -> !tosa.shape<3>
  %r = tosa.reshape %p, %s : (tensor<1x4x4x4xf32>, !tosa.shape<3>) -> tensor<1x16x4xf32>
  %a = tosa.argmax %r {axis = 1 : i32} : (tensor<1x16x4xf32>) -> tensor<1x4xi32>
  %t = tosa.transpose %r {perms = array<i32: 0,2,1>} : (tensor<1x16x4xf32>) -> tensor<1x4x16xf32>
  %m = tosa.matmul %r, %t, %z, %z : (tensor<1x16x4xf32>, tensor<1x4x16xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1x16x16xf32>
  %mx = tosa.reduce_max %m {axis = 2 : i32} : (tensor<1x16x16xf32>) -> tensor<1x16x1xf32>
  %d = tosa.sub %m, %mx : (tensor<1x16x16xf32>, tensor<1x16x1xf32>) -> tensor<1x16x16xf32>
  %e = tosa.sigmoid %d : (tensor<1x16x16xf32>) -> tensor<1x16x16xf32>
  %ix = tosa.cast %flags : (tensor<1x3xi1>) -> tensor<1x3xi32>
  %g = tosa.gather %r, %ix : (tensor<1x16x4xf32>, tensor<1x3xi32>) -> tensor<1x3x4xf32>
  %k = tosa.concat %q, %q {axis = 0 : i32} : (tensor<2x5xi8>, tensor<2x5xi8>) -> tensor<4x5xi8>
  %ps = tosa.const_shape {values = dense<[0,0,1,1]> : tensor<4xindex>} : () -> !tosa.shape<4>
  %pz = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8>
  %pp = tosa.pad %k, %ps, %pz : (tensor<4x5xi8>, !tosa.shape<4>, tensor<1xi8>) -> tensor<4x7xi8>
  return %p, %a, %e, %g, %pp, %av : tensor<1x4x4x4xf32>, tensor<1x4xi32>, tensor<1x16x16xf32>, tensor<1x3x4xf32>, tensor<4x7xi8>, tensor<1x2x2x4xf32>
}
