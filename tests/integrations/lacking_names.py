"""The names that `watch` can do without. Tests read them here, and so need not import Lightning."""

STEPS = 4
# Each of these has a second spelling.
RENAMED = {
    "compiling": ["torch.compiler:is_compiling"],
    "scaler": ["torch.amp:GradScaler"],
    "state": ["torch.nn:Module.register_state_dict_post_hook"],
}
LACKING = {
    "any compiling": [*RENAMED["compiling"], "torch._utils:is_compiling"],
    "any scaler": [*RENAMED["scaler"], "torch.cuda.amp:GradScaler"],
    "any state": [*RENAMED["state"], "torch.nn:Module._register_state_dict_hook"],
    "disable": ["torch.compiler:disable"],
    "optimizers": ["torch.optim.optimizer:register_optimizer_step_pre_hook"],
    "norms": ["torch:_foreach_norm"],
    "custom": ["torch.autograd.function:BackwardCFunction"],
    "vmap": ["torch._C:_functorch.is_functorch_wrapped_tensor"],
    "lazy": ["torch.nn.parameter:is_lazy"],
    "batch norm": ["torch.nn.modules.batchnorm:_BatchNorm"],
    "dropout": ["torch.nn.modules.dropout:_DropoutNd"],
}
