"Run the blocks fenced as `julia` in `markdown`, in one new module. Returns how many there were."
function run_blocks(markdown::String, name::String)::Int
    sandbox = Module()
    Core.eval(sandbox, :(import Sorus))
    blocks = [found[1] for found in eachmatch(r"^```julia\n(.*?)^```"ms, markdown)]
    foreach(block -> include_string(sandbox, block, name), blocks)
    return length(blocks)
end

if requires_checkout()
    pages = [joinpath(CHECKOUT, "README.md"); readdir(joinpath(CHECKOUT, "docs"); join=true)]
    @test sum(page -> run_blocks(read(page, String), page), filter(endswith(".md"), pages)) >= 10
end

@testset "docstrings" begin
    docstring(owner::Module, name::Symbol) =
        join(join(doc.text) for doc in values(Docs.meta(owner)[Docs.Binding(owner, name)].docs))
    for (owner, name) in [(Tree, :forward), (Fern, :forward), (Sorus, :call), (Sorus, :DeviceArray),
                          (Sorus, :sort), (Sorus.Sparse, :Coo), (Sorus.Points, :Points)]
        @test run_blocks(docstring(owner, name), "$owner.$name") == 1
    end
    for owner in (Sorus, Tree, Fern, Sorus.Sparse, Sorus.Points), name in names(owner)
        @test getfield(owner, name) isa Module || !isempty(docstring(owner, name))
    end
end
