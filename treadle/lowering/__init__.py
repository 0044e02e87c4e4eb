"""The lowerings between IR levels: graph, stages, loop nests, affine, native code."""
