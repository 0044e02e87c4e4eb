builtin.module {
  func.func @main(%0: tensor<19x19xi32>, %1: tensor<19x19xi32>) -> (tensor<19x19xi32>, tensor<19x19xi32>, tensor<19x19xi32>) attributes {treadle.inputs = ["x", "y"], treadle.outputs = ["a", "b", "c"], treadle.overwrites = #treadle.ints<[1, -1, 0]>} {
    %2, %3, %4, %5 = loop.launch @dot_reduce_add_mod_0 with %0, %1 : tensor<19x19xi32>, tensor<i32>, tensor<i1>, tensor<19x19xi32>
    loop.keep %4
    loop.keep %5, %2, %3, %4
    %6, %7 = graph.while %4 carry(%8 = %3, %9 = %0) {
      %10, %11 = loop.launch @sub_gt_0 reuses = [0, -1] with %8 : tensor<i32>, tensor<i1>
      graph.yield %11, %10, %5
    }
    %12 = loop.launch @copy_0 with %7 : tensor<19x19xi32>
    func.return %7, %2, %12 : tensor<19x19xi32>, tensor<19x19xi32>, tensor<19x19xi32>
  }
  func.func private @dot_reduce_add_mod_0(%0: tensor<19x19xi32>, %1: tensor<19x19xi32>) -> (tensor<19x19xi32>, tensor<i32>, tensor<i1>, tensor<19x19xi32>) {
    %2 = loop.stage [i0: 19, i1: 19] vectorize = [i1] lanes = 19 unroll = [i0: 4] order = [i1, i0] prefetch = panel {
      %3 = loop.reduce add [r0: 19] {
        %4 = loop.load %0[i0, r0] : i32
        %5 = loop.load %0[r0, i1] : i32
        %6 = loop.mul %4, %5 : i32
        loop.yield %6
      } : i32
      %7 = loop.load %1[i0, i1] : i32
      %8 = loop.add %3, %7 : i32
      loop.yield %8
    } : tensor<19x19xi32>
    %9 = loop.stage [] {
      %10 = loop.reduce add [r0: 361] vectorize = [r0] lanes = 32 {
        %11 = loop.load %2[r0 floordiv 19, r0 mod 19] : i32
        loop.yield %11
      } : i32
      %12 = loop.constant 4 : i32
      %13 = loop.mod %10, %12 : i32
      loop.yield %13
    } : tensor<i32>
    %14 = loop.stage [] {
      %15 = loop.load %9[] : i32
      %16 = loop.constant 0 : i32
      %17 = loop.gt %15, %16 : i1
      loop.yield %17
    } : tensor<i1>
    %18 = loop.stage [i0: 19] vectorize = [i0] lanes = 8 place = tile {
      %19 = loop.reduce add [r0: 19] unroll = [r0: 19] {
        %20 = loop.load %2[r0, i0] : i32
        loop.yield %20
      } : i32
      loop.yield %19
    } : tensor<19xi32>
    %21 = loop.stage [i0: 19, i1: 19] vectorize = [i1] lanes = 19 {
      %22 = loop.load %0[i0, i1] : i32
      %23 = loop.load %18[i1] : i32
      %24 = loop.sub %22, %23 : i32
      loop.yield %24
    } : tensor<19x19xi32>
    func.return %2, %9, %14, %21 : tensor<19x19xi32>, tensor<i32>, tensor<i1>, tensor<19x19xi32>
  }
  func.func private @copy_0(%0: tensor<19x19xi32>) -> tensor<19x19xi32> {
    %1 = loop.stage [i0: 19, i1: 19] vectorize = [i0, i1] lanes = 32 {
      %2 = loop.load %0[i0, i1] : i32
      loop.yield %2
    } : tensor<19x19xi32>
    func.return %1 : tensor<19x19xi32>
  }
  func.func private @sub_gt_0(%0: tensor<i32>) -> (tensor<i32>, tensor<i1>) {
    %1 = loop.stage [] {
      %2 = loop.load %0[] : i32
      %3 = loop.constant 1 : i32
      %4 = loop.sub %2, %3 : i32
      loop.yield %4
    } : tensor<i32>
    %5 = loop.stage [] {
      %6 = loop.load %1[] : i32
      %7 = loop.constant 0 : i32
      %8 = loop.gt %6, %7 : i1
      loop.yield %8
    } : tensor<i1>
    %9 = graph.update_slice %0, %1 starts = [] steps = [] : tensor<i32>
    func.return %9, %5 : tensor<i32>, tensor<i1>
  }
}
