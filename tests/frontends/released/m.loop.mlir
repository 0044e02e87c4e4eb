builtin.module {
  func.func @main(%x: tensor<?x9xf32, #treadle.dims<rows>>, %ids: tensor<3xi64>) -> tensor<?x3xf32, #treadle.dims<rows>> attributes {treadle.hints = #treadle.axes<[k: 1]>} {
    %w = graph.constant file<"m.graph.mlir.weights", 0> : tensor<9x8xf32>
    %scores = loop.launch @dot_reduce_max_reduce_add_0 with %x, %w : tensor<?x8xf32, #treadle.dims<rows>>
    %sums = graph.scan %scores add axis = 1 : tensor<?x8xf32, #treadle.dims<rows>>
    %0 = loop.launch @reduce_max_max_ge_0 with %ids : tensor<i64>
    loop.check %0 limit = 8
    %picked = loop.launch @lt_add_select_0 with %ids, %sums : tensor<?x3xf32, #treadle.dims<rows>>
    %y = graph.for k < 2 carry(%a = %picked) {
      %b = loop.launch @add_0 reuses = [0] with %a, %picked : tensor<?x3xf32, #treadle.dims<rows>>
      graph.yield %b
    }
    func.return %y : tensor<?x3xf32, #treadle.dims<rows>>
  }
  func.func private @dot_reduce_max_reduce_add_0(%x: tensor<?x9xf32, #treadle.dims<rows>>, %w: tensor<9x8xf32>) -> tensor<?x8xf32, #treadle.dims<rows>> {
    %product = loop.stage [i0: rows, i1: 8] vectorize = [i1] lanes = 8 unroll = [i0: 8] place = tile prefetch = panel {
      %0 = loop.reduce add [r0: 9] unroll = [r0: 9] {
        %1 = loop.load %x[i0, r0] : f32
        %2 = loop.load %w[r0, i1] : f32
        %3 = loop.mul %1, %2 : f32
        loop.yield %3
      } : f32
      loop.yield %0
    } : tensor<?x8xf32, #treadle.dims<rows>>
    %4 = loop.stage [i0: rows] vectorize = [i0] lanes = 32 place = tile {
      %5 = loop.reduce max [r0: 8] unroll = [r0: 8] {
        %6 = loop.load %product[i0, r0] : f32
        loop.yield %6
      } : f32
      loop.yield %5
    } : tensor<?xf32, #treadle.dims<rows>>
    %7 = loop.stage [i0: rows, i1: 8] vectorize = [i1] lanes = 8 place = tile {
      %8 = loop.load %product[i0, i1] : f32
      %9 = loop.load %4[i0] : f32
      %10 = loop.sub %8, %9 : f32
      %11 = loop.exp %10 : f32
      loop.yield %11
    } : tensor<?x8xf32, #treadle.dims<rows>>
    %12 = loop.stage [i0: rows, i1: 1] vectorize = [i0] lanes = 32 place = tile {
      %13 = loop.constant 1.0 : f32
      %14 = loop.reduce add [r0: 8] unroll = [r0: 8] {
        %15 = loop.load %7[i0, r0] : f32
        loop.yield %15
      } : f32
      %16 = loop.div %13, %14 : f32
      loop.yield %16
    } : tensor<?x1xf32, #treadle.dims<rows>>
    %scores = loop.stage [i0: rows, i1: 8] vectorize = [i1] lanes = 8 tile = [i0: 128] {
      %17 = loop.load %7[i0, i1] : f32
      %18 = loop.load %12[i0, 0] : f32
      %19 = loop.mul %17, %18 : f32
      loop.yield %19
    } : tensor<?x8xf32, #treadle.dims<rows>>
    func.return %scores : tensor<?x8xf32, #treadle.dims<rows>>
  }
  func.func private @reduce_max_max_ge_0(%ids: tensor<3xi64>) -> tensor<i64> {
    %0 = loop.stage [] {
      %1 = loop.reduce max [r0: 3] vectorize = [r0] lanes = 3 {
        %2 = loop.load %ids[r0] : i64
        %3 = loop.constant -8 : i64
        %4 = loop.ge %2, %3 : i1
        %5 = loop.constant 8 : i64
        %6 = loop.lt %2, %5 : i1
        %7 = loop.constant -9223372036854775807 : i64
        %8 = loop.max %2, %7 : i64
        %9 = loop.and %4, %6 : i1
        %10 = loop.constant -9223372036854775808 : i64
        %11 = loop.select %9, %10, %8 : i64
        loop.yield %11
      } : i64
      loop.yield %1
    } : tensor<i64>
    func.return %0 : tensor<i64>
  }
  func.func private @lt_add_select_0(%ids: tensor<3xi64>, %sums: tensor<?x8xf32, #treadle.dims<rows>>) -> tensor<?x3xf32, #treadle.dims<rows>> {
    %picked = loop.stage [i0: rows, i1: 3] vectorize = [i0, i1] lanes = 24 tile = [i0: 128] {
      %0 = loop.load %ids[i1] : i64
      %1 = loop.constant 0 : i64
      %2 = loop.lt %0, %1 : i1
      %3 = loop.constant 8 : i64
      %4 = loop.add %0, %3 : i64
      %5 = loop.select %2, %4, %0 : i64
      %6 = loop.load %sums[i0, v0] with %5 : f32
      loop.yield %6
    } : tensor<?x3xf32, #treadle.dims<rows>>
    func.return %picked : tensor<?x3xf32, #treadle.dims<rows>>
  }
  func.func private @add_0(%a: tensor<?x3xf32, #treadle.dims<rows>>, %picked: tensor<?x3xf32, #treadle.dims<rows>>) -> tensor<?x3xf32, #treadle.dims<rows>> {
    %b = loop.stage [i0: rows, i1: 3] vectorize = [i0, i1] lanes = 24 tile = [i0: 128] {
      %0 = loop.load %a[i0, i1] : f32
      %1 = loop.load %picked[i0, i1] : f32
      %2 = loop.add %0, %1 : f32
      loop.yield %2
    } : tensor<?x3xf32, #treadle.dims<rows>>
    %3 = graph.update_slice %a, %b starts = [0, 0] steps = [1, 1] : tensor<?x3xf32, #treadle.dims<rows>>
    func.return %3 : tensor<?x3xf32, #treadle.dims<rows>>
  }
}
