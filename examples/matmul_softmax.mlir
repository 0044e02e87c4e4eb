// softmax(x @ w), for any number of rows and columns. It compiles once.
//
//   treadle run examples/matmul_softmax.mlir --shape x=17x64 --shape w=64x128

!x = tensor<?x64xf32, #treadle.dims<rows>>
!w = tensor<64x?xf32, #treadle.dims<columns>>
!y = tensor<?x?xf32, #treadle.dims<rows, columns>>

func.func @main(%x: !x, %w: !w) -> !y {
  %scores = graph.matmul %x, %w
  %y = graph.softmax %scores axes = [1]
  return %y : !y
}
