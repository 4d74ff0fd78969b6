"""The registry of policy architectures."""

# Maps each `learner.kind` to the `module:class` of its `TrainablePolicy`. The values are strings,
# so that a config is validated without importing torch. A checkpoint stores only the key.
ARCHITECTURES = {
    "network": "dagger_ros.policies.mlp_ensemble:MlpEnsemble",
    "chunked": "dagger_ros.policies.chunked:ChunkedPolicy",
    "landmarks": "dagger_ros.policies.landmarks:LandmarkPolicy",
    "ftrl": "dagger_ros.policies.linear:LinearPolicy",
    "corrector": "dagger_ros.policies.corrector:Corrector",
    "module": "dagger_ros.policies.user_module:UserModulePolicy",
}
