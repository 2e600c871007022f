# Lives of a host process, which long_life.jl runs in a fresh Julia: lives.jl cpu|gpu
using Sorus: Sorus, CPU, DeviceArray, Fern, Sparse, Tree

"Calls of every plugin: with new, given and data-sized outputs, deferred, and failing in each way."
function mixed_calls(move)::Vector{Function}
    x, thresholds, ordinals, weights, grad, y, bad =
        map(move, (rand(5, 7), rand(7, 3), rand(1:5, 7, 3), rand(8, 3), rand(3, 7), rand(3, 7), fill(99, 7, 3)))
    cloud = move(rand(20, 3, 1))
    coo = Sparse.Coo(move(rand(1:9, 30, 2)), move(ones(30)), (9, 9))
    failing(call) = () -> try
        call()
        error("expected a Sorus.Error")
    catch failure
        failure isa Sorus.Error || rethrow()
    end
    return [() -> Tree.forward(x, thresholds, ordinals, weights),
            () -> Tree.forward!(y, x, thresholds, ordinals, weights; deferred=true),
            () -> Tree.backward(x, thresholds, ordinals, weights, grad),
            () -> Sorus.sort(x; dims=1),
            () -> Sparse.coalesce(coo),
            () -> Sorus.call("points.knn", cloud; k=4),
            () -> Array(move(ones(3))),
            failing(() -> Tree.forward(x, thresholds, bad, weights)),
            failing(() -> Fern.forward(x, thresholds, ordinals, weights)),
            Sorus.synchronize]
end

function census(device)
    foreach(_ -> GC.gc(), 1:3)  # what a finalizer drops goes in the next round
    Sorus.trim_memory(device)
    heap = ccall(:mallinfo2, NTuple{10,Csize_t}, ())
    return [Base.gc_live_bytes(), Int(heap[5] + heap[8]), Sorus.memory_usage(device)...]
end

"By how many bytes Julia's heap, C's heap, and the library's used and reserved memory grow in 100,000 calls."
function growth(calls::Vector{Function}, device)
    census_after(count) = (foreach(turn -> calls[mod1(turn, end)](), 1:count); census(device))
    census_after(100_000)  # Julia's own tables grow to fit the finalizers of one round of garbage
    before = census_after(0)
    return census_after(100_000) - before
end

"The exit status of a child that sorts. Only the forking thread lives on, so it must neither compile nor collect."
function status_of_child(row::Vector{Float64}, sort_row!)::Cint
    sort_row!(copy(row))
    own = copy(row)
    GC.enable(false)
    child = ccall(:fork, Cint, ())
    if child == 0
        ccall(:alarm, Cuint, (Cuint,), 60)
        sort_row!(own)
        ccall(:_exit, Cvoid, (Cint,), issorted(own) ? 0 : 1)
    end
    GC.enable(true)
    status = Ref{Cint}(-1)
    ccall(:waitpid, Cint, (Cint, Ref{Cint}, Cint), child, status, 0)
    return status[]
end

const DEVICE = ARGS[1] == "gpu" ? Sorus.gpu() : CPU
const CALLS = mixed_calls(array -> DeviceArray(array; device=DEVICE))
const ROW = rand(200_000)

Sorus.set_num_threads(3)
println("growth ", join(growth(CALLS, DEVICE), ' '))

const SORTS = Threads.Atomic{Int}(0)
Threads.@spawn let row = copy(ROW)
    while true
        Sorus.sort!(copyto!(row, ROW))
        Threads.atomic_add!(SORTS, 1)
        yield()
    end
end
timedwait(() -> SORTS[] > 1, 60)
println("children ", join([status_of_child(ROW, Sorus.sort!) for _ in 1:8], ' '))

# The process ends with that task still at work, and with these alive.
const KEPT = [call() for call in CALLS[1:end-1]]
println("done")
