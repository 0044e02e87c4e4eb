"builtin.module"() ({
  "func.func"() <{sym_name = "main", function_type = (tensor<?x9xf32, #treadle.dims<rows>>, tensor<3xi64>) -> tensor<?x3xf32, #treadle.dims<rows>>}> ({
  ^bb0(%x: tensor<?x9xf32, #treadle.dims<rows>> loc(unknown), %ids: tensor<3xi64> loc(unknown)):
    %w = "graph.constant"() <{elements = #graph.elements<file<"m.graph.mlir.weights", 0> : tensor<9x8xf32>>}> : () -> tensor<9x8xf32> loc("in.mlir":2:8)
    %product = "graph.matmul"(%x, %w) : (tensor<?x9xf32, #treadle.dims<rows>>, tensor<9x8xf32>) -> tensor<?x8xf32, #treadle.dims<rows>> loc("in.mlir":3:14)
    %scores = "graph.softmax"(%product) <{axes = #treadle.ints<[1]>}> : (tensor<?x8xf32, #treadle.dims<rows>>) -> tensor<?x8xf32, #treadle.dims<rows>> loc("in.mlir":4:13)
    %sums = "graph.scan"(%scores) <{reducer = #treadle.word<add>, axis = #treadle.int<1>}> : (tensor<?x8xf32, #treadle.dims<rows>>) -> tensor<?x8xf32, #treadle.dims<rows>> loc("in.mlir":5:11)
    %picked = "graph.gather"(%sums, %ids) <{axis = #treadle.int<1>}> : (tensor<?x8xf32, #treadle.dims<rows>>, tensor<3xi64>) -> tensor<?x3xf32, #treadle.dims<rows>> loc("in.mlir":6:13)
    %y = "graph.for"(%picked) <{variable = #treadle.word<k>, extent = #treadle.index<2>}> ({
    ^bb0(%a: tensor<?x3xf32, #treadle.dims<rows>> loc(unknown)):
      %b = "graph.add"(%a, %picked) : (tensor<?x3xf32, #treadle.dims<rows>>, tensor<?x3xf32, #treadle.dims<rows>>) -> tensor<?x3xf32, #treadle.dims<rows>> loc("in.mlir":8:10)
      "graph.yield"(%b) : (tensor<?x3xf32, #treadle.dims<rows>>) -> () loc("in.mlir":9:5)
    }) : (tensor<?x3xf32, #treadle.dims<rows>>) -> tensor<?x3xf32, #treadle.dims<rows>> loc("in.mlir":7:8)
    "func.return"(%y) : (tensor<?x3xf32, #treadle.dims<rows>>) -> () loc("in.mlir":11:3)
  }) : () -> () loc("in.mlir":1:1)
}) : () -> () loc("in.mlir":1:1)
