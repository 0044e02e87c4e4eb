builtin.module {
  func.func @main(%x: !backend.value<"v">) -> !backend.value<"v"> {
    %w = backend.constant : !backend.value<"w \22q\22">
    %s = backend.node "Shape" folds = true with %x : !backend.value<"v">
    %p = backend.permute %s source = "native" to = "numpy" : !backend.value<"v">
    %e = backend.extent 3 : tensor<3x0xi8>
    %r = backend.run @numpy0 with %p, %e attributes {backend = "numpy"} : !backend.value<"v">
    %i = backend.if "If" with %r {
      backend.yield %x
    } else {
      backend.yield %s
    } : !backend.value<"v">
    %l = backend.loop "Loop" with %w, %w, %i {
    ^bb0(%step: !backend.value<"v">, %going: !backend.value<"v">, %carried: !backend.value<"v">):
      backend.yield %going, %carried
    } : !backend.value<"v">
    func.return %l : !backend.value<"v">
  }
}
