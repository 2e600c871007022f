example(name::String) = joinpath(CHECKOUT, "examples", "julia", name)

if requires_checkout()
    @eval module BareCcall end
    @eval module Train end
    Base.include(BareCcall, example("bare_ccall.jl"))
    Base.include(Train, example("train.jl"))
end

# A statement of its own, which sees the methods that the one above defined.
if @isdefined Train
    @test BareCcall.forward(Sorus.library_path()) == [30 40]

    "What train.jl prints for a file with these lines."
    train(lines::Vector{String}, options::String...) = mktemp() do path, file
        foreach(line -> println(file, line), lines)
        close(file)
        sprint(io -> Train.main(io, [path, options...]))
    end

    each_device("train.jl learns which points lie in a disc") do device
        rows = [join((hypot(a, b) < 1.2 ? "in" : "out", a, b, 5), ',') for (a, b) in eachcol(randn(2, 500))]
        output = train(["label,a,b,constant"; rows], device == CPU ? "--device=cpu" : "--device=gpu")
        @test occursin(Sorus.device_info(device).name, output)
        @test parse(Float64, last(collect(eachmatch(r"accuracy ([\d.]+)%", output)))[1]) > 90
    end

    @testset "train.jl reads CSV" begin
        rows = ["a,1,2", "b,2,1", "a,1,3", "b,3,1", "a,1,4"]
        @test occursin("4 rows to train on and 1 to test on, 2 features, 2 classes",
                       train(["\ufeff\"a\", 1, \"2\"\r"; ""; rows[2:end]], "--epochs=1", "--device=cpu"))
        @test occursin("2 features, 2 classes", train(rows .* ",", "--epochs=1", "--device=cpu"))
        @test_throws "line 6: expected 3 columns, found 2" train([rows; "b,1,"])
        @test_throws "line 6: expected a finite number in column 3, found \"?\"" train([rows; "b,1,?"])
        @test_throws "line 6: expected 3 columns, found 2" train([rows; "b,1"])
        @test_throws "line 1: expected a label and features, separated by commas" train(["a;1;2"])
        @test_throws "\"Total\", holds the totals" train([rows; "Total,8,11"])
        @test_throws "usage" train(rows, "--epochs=none")
    end
end
