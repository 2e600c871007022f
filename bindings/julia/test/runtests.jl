# Runs the package's tests on every device. Arguments, such as `hinge views`, choose among the files below.

# The tests of concurrent tasks need threads.
if Threads.nthreads() == 1
    threaded = `$(Base.julia_cmd()) --threads=4 --project=$(Base.active_project()) $(@__FILE__) $ARGS`
    exit(success(run(ignorestatus(threaded))) ? 0 : 1)
end

for package in ("CUDA", "ChainRulesCore")
    Base.find_package(package) === nothing && push!(LOAD_PATH, joinpath(@__DIR__, "stand_ins", package))
end

using Random, Sorus, Test

const FILES = ["layout", "library", "hinge", "sort", "views", "errors", "tasks", "device_array", "call",
               "hinge_linear", "hinge_sparse", "hinge_tools", "points", "long_life",
               "chain_rules", "cuda", "documentation", "examples", "install", "sparse"]

include("support.jl")
include("oracle.jl")

"`[passed, failed, skipped]`"
tally(set::Test.DefaultTestSet) = sum(tally, set.results; init=[set.n_passed, 0, 0])
tally(result::Test.Result) =
    Int[result isa Test.Pass, result isa Union{Test.Fail,Test.Error}, result isa Test.Broken]

function main(files::Vector{String})::Int
    everything = nothing
    try
        @testset verbose = true "Sorus" begin
            everything = Test.get_testset()
            @testset "$file" for file in files
                Random.seed!(1)
                include("$file.jl")
            end
        end
    catch failure
        failure isa Test.TestSetException || rethrow()
    end
    foreach(reason -> println("skipped: ", reason), unique(SKIP_REASONS))
    passed, failed, skipped = tally(everything)
    println("$passed passed, $failed failed, $skipped skipped")
    return failed == 0 ? 0 : 1
end

exit(main(isempty(ARGS) ? FILES : ARGS))
