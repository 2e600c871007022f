"""The modules of sorus.torch."""

import copy
import io
import pickle

import pytest

import sorus
from forests import Model, assert_matches, oracle, refused
from layers import FORESTS, cloud, new_forest, st, tensors, torch

every_forest = pytest.mark.parametrize("name", FORESTS)
dense_and_sparse = pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])


def plain_of(name):
    return sorus.fern if "Fern" in name else sorus.tree


@every_forest
@dense_and_sparse
def test_parameters_are_those_of_hinge_tree_for_torch(name, sparse):
    forest, nodes = new_forest(name, sparse=sparse), (5, 3 if "Fern" in name else 7)
    expected = {"weights": (5, 8, 2), "thresholds": nodes, "ordinals": nodes}
    if "Fused" in name:
        expected |= {"linear_weights": (4, 5), "linear_bias": (4,)}
    for named in (forest.state_dict().items(), forest.named_parameters()):
        assert [(key, value.shape) for key, value in named] == list(expected.items())
    assert (forest.ordinals.dtype, forest.ordinals.requires_grad) == (torch.int64, False)
    # Asked one by one, the modules list each parameter once.
    own = [each for module in forest.modules() for each in module.parameters(recurse=False)]
    assert sorted(map(id, own)) == sorted(map(id, forest.parameters()))


@pytest.mark.parametrize(("extra", "leaf"), [(None, ()), (1, (1,)), ([2, 3], (2, 3))])
def test_extra_outputs_shape_the_leaves(extra, leaf):
    x = torch.randn(2, 6, 4)
    assert st.RandomHingeForest(6, 5, 3, extra)(x).shape == (2, 5, 4, *leaf)
    assert st.RandomHingeFern(6, 5, 3, extra, reduce="sum")(x).shape == (2, 4, *leaf)
    assert st.RandomHingeForestFusedLinear(6, 5, 7, 3, extra)(x).shape == (2, 7, 4, *leaf)


def test_start_values():
    torch.manual_seed(0)
    forest = st.RandomHingeForestFusedLinear(4, 100, 30, 6, 10)
    assert forest.weights.std().item() == pytest.approx(0.01, rel=0.02)
    assert all(forest.check_thresholds())
    assert 2.8 < forest.thresholds[:, 0].abs().max() <= 3
    assert forest.ordinals.unique().tolist() == [0, 1, 2, 3]
    assert all(0.08 < each.abs().max() <= 0.1 for each in (forest.linear_weights, forest.linear_bias))
    assert st.RandomHingeFern(4, 2, 3, init_type="sequential").ordinals.tolist() == [[0, 1, 2], [3, 0, 1]]
    frozen = st.RandomHingeFernFusedLinear(4, 2, 3, 2, bias=False).linear_bias
    assert (frozen.tolist(), frozen.requires_grad) == ([0, 0, 0], False)


@pytest.mark.parametrize(
    ("keywords", "builtin", "message"),
    [
        ({"depth": 0}, ValueError, "depth: expected 1 to 30, found 0"),
        ({"depth": 31}, ValueError, "depth: expected 1 to 30, found 31"),
        ({"depth": 2.5}, TypeError, "depth: expected an integer, found 2.5"),
        ({"in_channels": 0}, ValueError, "in_channels: expected 1 or more"),
        ({"out_channels": -1}, ValueError, "out_channels: expected 1 or more"),
        ({"extra_outputs": [2, 0]}, ValueError, "extra_outputs: expected 1 or more"),
        ({"init_type": "greedy"}, ValueError, "init_type: expected 'random' or 'sequential'"),
        ({"reduce": "max"}, ValueError, "reduce: expected"),
        ({"leaf_std": torch.inf}, ValueError, "leaf_std: expected 0 or more, and finite, found inf"),
        ({"leaf_std": -1}, ValueError, "leaf_std: expected 0 or more"),
    ],
)
def test_wrong_settings_are_refused(keywords, builtin, message):
    with refused(builtin, f"RandomHingeForest: {message}"):
        st.RandomHingeForest(**{"in_channels": 6, "out_channels": 5, "depth": 3} | keywords)


@every_forest
@pytest.mark.parametrize("shape", [(2, 5), (2, 7), (6,)])
def test_a_wrong_channel_count_is_refused(name, shape):
    forest = new_forest(name)
    for method in (forest, forest.leafmap, forest.init_medians):
        with refused(ValueError, r"x: expected a shape of \[batch, 6, \.\.\.\], found"):
            method(torch.randn(shape))


@every_forest
def test_gradcheck_on_the_input_and_every_parameter(name, device):
    forest = new_forest(name, device=device, dtype=torch.float64)
    trained = {key: value for key, value in forest.named_parameters() if value.requires_grad}

    def function(x, *values):
        return torch.func.functional_call(forest, dict(zip(trained, values, strict=True)), x)

    (x,) = tensors(device, torch.randn(3, 6))
    assert torch.autograd.gradcheck(function, [x, *trained.values()], nondet_tol=1e-12)


def test_channels_last_images_match_the_oracle(kind, device):
    forest = new_forest("RandomHingeForest" if kind == "tree" else "RandomHingeFern").to(device)
    x = torch.randn(2, 6, 3, 4, device=device).contiguous(memory_format=torch.channels_last).requires_grad_()
    grad = torch.randn(2, 5, 3, 4, 2)
    y = forest(x)
    y.backward(grad.to(device))
    parts = (x, forest.thresholds, forest.ordinals, forest.weights)
    right, gradients = oracle(kind, Model(*(each.detach().cpu().numpy() for each in parts)), grad.numpy())
    for found, expected in zip((y, x.grad, parts[1].grad, parts[3].grad), (right, *gradients), strict=True):
        assert_matches(found, expected, 1e-5)


def test_leaves_that_were_made_channels_last_still_work(device):
    forest, x = st.RandomHingeForest(6, 5, 3, [2, 3], device=device), torch.randn(2, 6, device=device)
    expected = forest(x)
    forest.to(memory_format=torch.channels_last)
    assert not forest.weights.is_contiguous()
    torch.testing.assert_close(forest(x), expected)


@every_forest
def test_inspection(name, device):
    forest, x, plain = new_forest(name).to(device), torch.randn(9, 6, 2, device=device), plain_of(name)
    routing = x, forest.thresholds, forest.ordinals
    found = forest.leafmap(x), forest.marginmap(x), forest.pathmap(x), forest.reachability(x)
    expected = [
        function(*routing) for function in (plain.leaves, plain.margins, plain.paths, plain.leaf_counts)
    ]
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize("method", ["fix_thresholds", "init_medians", "init_greedy"])
def test_set_up_writes_in_place_and_autograd_notices(method, device):
    forest, x = st.RandomHingeForest(1, 1, 2, device=device), torch.arange(8.0, device=device)[:, None]
    forest.thresholds.data = x.new_tensor([[0, 1, -1]])
    assert forest.check_thresholds() == [False]
    loss = forest(x).sum()
    arguments = {"fix_thresholds": (), "init_medians": (x,), "init_greedy": (x, x[:, 0].long() // 2 % 2)}
    assert getattr(forest, method)(*arguments[method]) in (True, [True])
    assert forest.check_thresholds() == [True]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_greedy_growth_follows_pytorchs_seed():
    forest, x = new_forest("RandomHingeForest"), torch.randn(200, 6)

    def grown(seed):
        torch.manual_seed(seed)
        forest.init_greedy(x, (x.sum(1) > 0).long())
        return forest.ordinals.tolist()

    assert grown(1) == grown(1) != grown(2)


@dense_and_sparse
@pytest.mark.parametrize("assign", [False, True])
def test_a_checkpoint_with_real_ordinals_loads(sparse, assign):
    source = new_forest("RandomHingeForest")
    checkpoint = {f"0.{key}": value.float() for key, value in source.state_dict().items()}
    model = torch.nn.Sequential(
        st.RandomHingeForest(6, 5, 3, 2, sparse=sparse, device="meta" if assign else None)
    )
    model.load_state_dict(checkpoint, assign=assign)
    x = torch.randn(4, 6)
    assert torch.equal(model(x), source(x))
    assert (model[0].ordinals.dtype, checkpoint["0.ordinals"].dtype) == (torch.int64, torch.float32)


@pytest.mark.parametrize("bad", [1.5, -1, 6, torch.nan])
def test_a_checkpoint_with_a_bad_ordinal_is_refused(bad):
    forest = new_forest("RandomHingeFern")
    before = copy.deepcopy(forest.state_dict())
    checkpoint = {key: torch.zeros(value.shape) for key, value in before.items()}
    checkpoint["ordinals"][1, 2] = bad
    with pytest.raises(RuntimeError, match=f"ordinals: expected whole numbers from 0 to 5, found {bad}"):
        forest.load_state_dict(checkpoint)
    torch.testing.assert_close(forest.state_dict(), before)


def test_a_meta_forest_gives_shapes_and_refuses_real_input():
    forest, x = new_forest("RandomHingeForest", device="meta"), torch.randn(4, 6)
    assert forest(x.to("meta")).shape == (4, 5, 2)
    with refused(ValueError, "expected one device, found cpu and meta"):
        forest(x)
    forest.to_empty(device="cpu").reset_parameters()
    assert forest(x).isfinite().all()


def saved_and_loaded(module):
    file = io.BytesIO()
    torch.save(module, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@dense_and_sparse
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each)), saved_and_loaded]
)
def test_a_copy_is_equal_and_apart(clone, sparse):
    forest, x = new_forest("RandomHingeFernFusedLinear", sparse=sparse), torch.randn(4, 6)
    twin = clone(forest)
    assert torch.equal(twin(x), forest(x))
    twin(x).sum().backward()
    assert (twin.weights.grad.is_sparse, forest.weights.grad) == (sparse, None)
    if sparse:
        assert next(twin.sparse_parameters.parameters()) is twin.weights


@every_forest
def test_sparse_gradients_are_the_dense_ones(name, device):
    x, found = torch.randn(3, 6, device=device, requires_grad=True), {}
    for sparse in (False, True):
        forest = new_forest(name, sparse=sparse).to(device)
        trained = [x, *(each for each in forest.parameters() if each.requires_grad)]
        found[sparse] = torch.autograd.grad(forest(x).square().sum(), trained)
    assert [index for index, each in enumerate(found[True]) if each.is_sparse] == [1, 2]
    torch.testing.assert_close([each.to_dense() for each in found[True]], found[False])


@dense_and_sparse
def test_an_empty_batch_gives_gradients_of_zero(sparse, device):
    forest = new_forest("RandomHingeForestFusedLinear", sparse=sparse).to(device)
    forest(torch.empty(0, 6, device=device)).sum().backward()
    assert not any(each.grad.to_dense().any() for each in forest.parameters() if each.requires_grad)


@pytest.mark.parametrize("frozen", ["weights", "thresholds"])
def test_one_sparse_parameter_can_be_frozen(frozen, device):
    forest = new_forest("RandomHingeForest", sparse=True).to(device)
    getattr(forest, frozen).requires_grad_(False)
    forest(torch.randn(3, 6, device=device)).sum().backward()
    assert {key for key, value in forest.named_parameters() if value.grad is None} == {frozen, "ordinals"}


def test_sparse_gradients_reach_the_optimizer_coalesced_and_add_up(device):
    x, found = torch.randn(2, 3, 6, device=device), {}
    for sparse in (False, True):
        forest = new_forest("RandomHingeForest", sparse=sparse).to(device)
        forest(x[0]).sum().backward()
        assert not sparse or (forest.weights.grad.is_coalesced() and forest.thresholds.grad.is_coalesced())
        forest(x[1]).sum().backward()
        found[sparse] = [each.grad.to_dense() for each in (forest.weights, forest.thresholds)]
    torch.testing.assert_close(found[True], found[False])


@pytest.mark.parametrize(("optimizer", "rate"), [("SGD", 0.3), ("SparseAdam", 0.02), ("Adagrad", 0.1)])
def test_sparse_gradients_train(optimizer, rate, device):
    torch.manual_seed(0)
    forest = st.RandomHingeForest(2, 16, 5, 2, reduce="sum", sparse=True).to(device)
    x = (2 * torch.randn(256, 2)).to(device)
    labels = (x.prod(1) > 0).long()
    optimizer = getattr(torch.optim, optimizer)(forest.parameters(), rate)
    for _ in range(150):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forest(x), labels).backward()
        optimizer.step()
    assert (forest(x).argmax(1) == labels).float().mean() > 0.9


@dense_and_sparse
def test_autocast_keeps_the_parameters_in_float32(sparse, device):
    forest = new_forest("RandomHingeForestFusedLinear", sparse=sparse)
    model = torch.nn.Sequential(torch.nn.Linear(3, 6), forest).to(device)
    with torch.autocast(device, torch.bfloat16):
        features = model[0](torch.randn(8, 3, device=device))
        y = forest(features)
    y.sum().backward()
    assert y.dtype == torch.bfloat16
    torch.testing.assert_close(y, forest(features.float()).bfloat16())
    assert {each.grad.dtype for each in model.parameters() if each.requires_grad} == {torch.float32}


def test_checkpointing_and_inference_mode():
    forest, x = new_forest("RandomHingeForest"), torch.randn(4, 6, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(forest, x, use_reentrant=False)
    torch.testing.assert_close(torch.autograd.grad(y.sum(), x), torch.autograd.grad(forest(x).sum(), x))
    with torch.inference_mode():
        assert torch.equal(forest(x), y)


def test_flex_modules_are_the_plain_functions(device):
    features, positions, neighbors = tensors(device, *cloud()[:3])
    for kind, plain in ((st.FlexConv, sorus.points.flex_conv), (st.FlexDeconv, sorus.points.flex_deconv)):
        layer = pickle.loads(pickle.dumps(kind(3, 4, 2, device=device, dtype=torch.float64)))
        assert {key: value.shape for key, value in layer.state_dict().items()} == {
            "theta": (2, 3, 4),
            "bias": (3, 4),
        }
        out = layer(features, positions, neighbors)
        torch.testing.assert_close(out, plain(features, positions, neighbors, layer.theta, layer.bias))
        out.sum().backward()
        assert all(each.grad.any() for each in layer.parameters())
        with refused(ValueError, r"features: expected a shape of \[batch, 3, "):
            layer(features[:, :2], positions, neighbors)
        with refused(ValueError, r"positions: expected a shape of \[batch, 2, "):
            layer(features, features, neighbors)
    assert torch.equal(st.FlexPool()(features, neighbors), sorus.points.flex_pool(features, neighbors)[0])


class Transformed(torch.utils.data.Dataset):
    def __init__(self):
        self.forest, self.clouds = new_forest("RandomHingeForest"), torch.randn(2, 1, 6, 4096)

    def __len__(self):
        return len(self.clouds)

    @torch.no_grad()
    def __getitem__(self, index):
        return self.forest(self.clouds[index]), st.points.knn(self.clouds[index, :, :3], 4)[0]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_data_loader_workers(start):
    data = Transformed()
    expected = [data[0], data[1]]  # which starts the threads that a forked worker lacks
    loader = torch.utils.data.DataLoader(
        data, None, num_workers=1, multiprocessing_context=start, timeout=200
    )
    torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)
