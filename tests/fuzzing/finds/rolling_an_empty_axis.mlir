// settings: {"fix_shapes": true, "sizes": {"N": 0}}
// Fixing the size at zero makes it a divisor of zero.
func.func @main(%x: tensor<?xf32, #treadle.dims<N>>) -> tensor<?xf32, #treadle.dims<N>> {
  %y = graph.reindex %x [(i0 + 2) mod N] shape = [N]
  func.return %y : tensor<?xf32, #treadle.dims<N>>
}
