"""What singe lacks, and what to do instead."""

from singe.compat._catalog import lack

SEVERAL_GPUS = "to train on several GPUs, start a singe.trainer.Learner with mpiexec"
_NO_GRAPH = "call the model itself, and reach its layers with forward hooks"
_NO_STREAMS = "leave it out, since singe orders a GPU's work and makes CUDA graphs by itself"
_OWN_KERNEL = "run a kernel of your own with singe.utils.array_op"

lack("torch.distributed", SEVERAL_GPUS)
lack("torch.nn.parallel", SEVERAL_GPUS)
lack("torch.multiprocessing", SEVERAL_GPUS, "spawn start_processes")

lack("torch.{fx export _export _subclasses _higher_order_ops}", _NO_GRAPH)
lack("torch.{compiler _dynamo _inductor _functorch}", "torch.compile(model) needs none of it")
lack("torch.jit", "use the module itself, and save its state_dict()")
lack("torch.onnx", "torch.onnx.export writes a file with none of it")
lack("torch", _NO_GRAPH, "ScriptModule ScriptObject SymBool SymFloat SymInt")
lack("torch.{_C _custom_ops _prims_common}", "it is PyTorch's own machinery")
lack("torch.{overrides utils._python_dispatch}", "use forward hooks, or an autograd.Function")
lack("torch.utils.cpp_extension", _OWN_KERNEL)
lack("torch.library", _OWN_KERNEL)

lack("torch.{ao quantization nn.quantized nn.intrinsic}", "use singe.nn.quantize_module")
lack("torch.{profiler autograd.profiler}", "use singe.profiler.profile")
lack("torch.autograd.graph", "save memory with torch.utils.checkpoint")
lack("torch.nn.attention.flex_attention", "give scaled_dot_product_attention a mask")
lack("torch.{mps mtia xpu}", "use the CPU or an NVIDIA GPU")
lack("torch", _NO_STREAMS, "Stream")
lack("torch.cuda", _NO_STREAMS, "Stream StreamContext current_stream default_stream stream")
lack("torch.cuda", _NO_STREAMS, "CUDAGraph graph make_graphed_callables")

_BY_HAND = "write it with the ops that singe has"
lack("torch.masked", _BY_HAND)
lack("torch.{distributions distributions.wishart}", _BY_HAND, "Wishart")
lack("torch.utils.data", "use an IterableDataset", "IterDataPipe MapDataPipe")
lack("torch.utils.data.{datapipes graph_settings}", "use an IterableDataset")
