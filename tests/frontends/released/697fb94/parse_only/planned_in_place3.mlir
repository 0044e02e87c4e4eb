builtin.module {
  func.func @main(%x: tensor<64x64xf32>, %u: tensor<64x1xf32>, %v: tensor<64xf32>) -> tensor<64x64xf32> attributes {treadle.overwrites = #treadle.ints<[0]>} {
    %outer = graph.mul %u, %v : tensor<64x64xf32>
    %y = graph.for k < 100 offsets = [832] carry(%a = %x) {
      %0 = graph.add %a, %outer : tensor<64x64xf32>
      graph.yield %0
    }
    func.return %y : tensor<64x64xf32>
  }
}
