// settings: {"target": "x86-64-v4-vnni", "sizes": {}}
// No vector is as short as this stage.
builtin.module {
  func.func @main(%0: tensor<192x16x0xi32>) -> tensor<192x16x?xi32, #treadle.dims<min(0, _size0)>> attributes {treadle.inputs = ["x2"]} {
    %1 = graph.constant dense<1> : tensor<i64>
    graph.bind_size %1 _size0 limit = 0
    %2 = graph.slice %0 starts = [0, 0, 0] steps = [1, 1, 1] shape = [192, 16, min(0, _size0)] : tensor<192x16x?xi32, #treadle.dims<min(0, _size0)>>
    func.return %2 : tensor<192x16x?xi32, #treadle.dims<min(0, _size0)>>
  }
}
