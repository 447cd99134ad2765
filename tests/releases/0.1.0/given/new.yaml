# `router-bls new NAME --model-repository models --json`, with these options.
classify: --models a,b --preprocess parse --fuse SCORES
surest: --models a,b --fuse SCORES --logits
filled: --models a,b --fill=-1
single: --models product
chat: --models total
every: --models a,b --postprocess gather
rolling: --models a
