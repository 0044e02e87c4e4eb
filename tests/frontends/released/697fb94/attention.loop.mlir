builtin.module {
  func.func @main(%0: tensor<?x2xf32, #treadle.dims<n>>) -> tensor<?x2xf32, #treadle.dims<n>> attributes {treadle.inputs = ["x0"], treadle.outputs = ["y0"]} {
    %1 = loop.launch @copy_0 with %0 : tensor<?x2x16xf32, #treadle.dims<(n + 15) floordiv 16>>
    %2 = loop.launch @dot_reduce_max_reduce_add_0 with %0, %1 : tensor<?x2xf32, #treadle.dims<n>>
    func.return %2 : tensor<?x2xf32, #treadle.dims<n>>
  }
  func.func private @copy_0(%0: tensor<?x2xf32, #treadle.dims<n>>) -> tensor<?x2x16xf32, #treadle.dims<(n + 15) floordiv 16>> {
    %1 = loop.stage [i0: (n + 15) floordiv 16, i1: 2, i2: 16] vectorize = [i2] lanes = 16 tile = [i0: 8] {
      %2 = loop.holds n - i0 * 16 - i2 - 1 : i1
      %3 = loop.if %2 {
        %4 = loop.load %0[i0 * 16 + i2, i1] : f32
        loop.yield %4
      } else {
        %5 = loop.constant 0.0 : f32
        loop.yield %5
      } : f32
      loop.yield %3
    } : tensor<?x2x16xf32, #treadle.dims<(n + 15) floordiv 16>>
    func.return %1 : tensor<?x2x16xf32, #treadle.dims<(n + 15) floordiv 16>>
  }
  func.func private @dot_reduce_max_reduce_add_0(%0: tensor<?x2xf32, #treadle.dims<n>>, %1: tensor<?x2x16xf32, #treadle.dims<(n + 15) floordiv 16>>) -> tensor<?x2xf32, #treadle.dims<n>> {
    %2 = loop.stage [i0: n, i1: n] vectorize = [i1] lanes = 16 unroll = [i0: 6] place = tile prefetch = panel {
      %3 = loop.reduce add [r0: 2] unroll = [r0: 2] {
        %4 = loop.load %0[i0, r0] : f32
        %5 = loop.load %1[i1 floordiv 16, r0, i1 mod 16] : f32
        %6 = loop.mul %4, %5 : f32
        loop.yield %6
      } : f32
      %7 = loop.index i1 : i64
      %8 = loop.index i0 : i64
      %9 = loop.le %7, %8 : i1
      %10 = loop.constant 0.0 : f32
      %11 = loop.constant -inf : f32
      %12 = loop.select %9, %10, %11 : f32
      %13 = loop.add %3, %12 : f32
      loop.yield %13
    } : tensor<?x?xf32, #treadle.dims<n, n>>
    %14 = loop.stage [i0: n] place = tile {
      %15 = loop.reduce max [r0: n] vectorize = [r0] lanes = 32 until = i0 + 1 {
        %16 = loop.load %2[i0, r0] : f32
        loop.yield %16
      } : f32
      loop.yield %15
    } : tensor<?xf32, #treadle.dims<n>>
    %17 = loop.stage [i0: n, i1: n] vectorize = [i1] lanes = 32 place = use {
      %18 = loop.load %2[i0, i1] : f32
      %19 = loop.load %14[i0] : f32
      %20 = loop.sub %18, %19 : f32
      %21 = loop.exp %20 : f32
      loop.yield %21
    } : tensor<?x?xf32, #treadle.dims<n, n>>
    %22 = loop.stage [i0: n, i1: 1] place = tile {
      %23 = loop.constant 1.0 : f32
      %24 = loop.reduce add [r0: n] vectorize = [r0] lanes = 32 until = i0 + 1 {
        %25 = loop.load %17[i0, r0] : f32
        loop.yield %25
      } : f32
      %26 = loop.div %23, %24 : f32
      loop.yield %26
    } : tensor<?x1xf32, #treadle.dims<n>>
    %27 = loop.stage [i0: 2, i1: (n + 7) floordiv 8, i2: 8] vectorize = [i1, i2] lanes = 32 place = tile {
      %28 = loop.holds n - i1 * 8 - i2 - 1 : i1
      %29 = loop.if %28 {
        %30 = loop.load %0[i1 * 8 + i2, i0] : f32
        loop.yield %30
      } else {
        %31 = loop.constant 0.0 : f32
        loop.yield %31
      } : f32
      loop.yield %29
    } : tensor<2x?x8xf32, #treadle.dims<(n + 7) floordiv 8>>
    %32 = loop.stage [i0: n, i1: 2] unroll = [i0: 6, i1: 2] tile = [i0: 6] {
      %33 = loop.reduce add [r0: n] vectorize = [r0] lanes = 8 until = i0 + 1 {
        %34 = loop.load %17[i0, r0] : f32
        %35 = loop.load %22[i0, 0] : f32
        %36 = loop.mul %34, %35 : f32
        %37 = loop.load %27[i1, r0 floordiv 8, r0 mod 8] : f32
        %38 = loop.mul %36, %37 : f32
        loop.yield %38
      } : f32
      loop.yield %33
    } : tensor<?x2xf32, #treadle.dims<n>>
    func.return %32 : tensor<?x2xf32, #treadle.dims<n>>
  }
}
