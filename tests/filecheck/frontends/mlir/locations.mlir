// RUN: treadle-opt %s -mlir-print-debuginfo | filecheck %s

#before = loc("model.py":1:2)
func.func @f(%x: tensor<4xf32> loc(#after)) {
  // CHECK: graph.neg {{.*}} loc("{{.*}}locations.mlir":6:8)
  %0 = graph.neg %x
  // CHECK: graph.abs {{.*}} loc("model.py":1:2)
  %1 = graph.abs %x loc(#before)
  // CHECK: graph.exp {{.*}} loc("layer"("model.py":3:4))
  %2 = graph.exp %x loc(#named)
  // CHECK: graph.log {{.*}} loc("{{.*}}locations.mlir":12:8)
  %3 = graph.log %x loc(#nowhere)
  func.return
} loc(#after)
#after = loc("model.py":3:4 to :9)
#named = loc("layer"(#after))
#nowhere = loc(unknown)
