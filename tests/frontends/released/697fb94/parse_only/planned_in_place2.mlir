builtin.module {
  func.func @main(%x: tensor<64x64xf32>, %c: tensor<i1>) -> tensor<64x64xf32> attributes {treadle.overwrites = #treadle.ints<[0]>} {
    %y = graph.if %c offsets = [-1] {
      %first = graph.slice %x starts = [0, 0] steps = [1, 1] shape = [1, 64] : tensor<1x64xf32>
      %last = graph.slice %x starts = [63, 0] steps = [1, 1] shape = [1, 64] : tensor<1x64xf32>
      %e = graph.exp %last : tensor<1x64xf32>
      %0 = graph.update_slice %x, %e starts = [0, 0] steps = [1, 1] : tensor<64x64xf32>
      %n = graph.neg %first : tensor<1x64xf32>
      %sum = graph.slice %0 starts = [63, 0] steps = [1, 1] shape = [1, 64] : tensor<1x64xf32>
      %m = graph.add %n, %sum : tensor<1x64xf32>
      %1 = graph.update_slice %0, %m starts = [63, 0] steps = [1, 1] : tensor<64x64xf32>
      graph.yield %1
    } else {
      graph.yield %x
    } : tensor<64x64xf32>
    func.return %y : tensor<64x64xf32>
  }
}
