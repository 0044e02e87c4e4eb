builtin.module {
  func.func @in_place(%x: tensor<8xf32>, %row: tensor<2xf32>) {
    loop.keep %row
    %y = loop.launch @k reuses = [1] offsets = [-1] with %row, %x : tensor<8xf32>
    func.return
  }
  func.func private @k(%row: tensor<2xf32>, %x: tensor<8xf32>) -> tensor<8xf32> {
    func.return %x : tensor<8xf32>
  }
}
